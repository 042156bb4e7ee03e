import json

SMALL_SCHEDULE = {
    "steps": 6,
    "batch": 2,
    "crop_voxels": 600,
    "validations": 2,
    "knowledge": [],
    "precision": "float32",
}


def format_small_schedule():
    return "[training]\n" + "\n".join(f"{key} = {json.dumps(value)}" for key, value in SMALL_SCHEDULE.items())
