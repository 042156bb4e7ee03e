"""The data types that all packages share: clouds, class schemes, class indices and accuracy metrics."""
