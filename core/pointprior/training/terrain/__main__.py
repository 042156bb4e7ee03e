import logging
import sys
from pathlib import Path

from pointprior.training.recipe import Recipe
from pointprior.training.terrain.trainer import train_terrain_network

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    train_terrain_network(Recipe.load(Path(sys.argv[1])))
