"""Infrastructure with no knowledge of point clouds: errors, options, files, compilation and threads."""
