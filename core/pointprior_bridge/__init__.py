"""Finds, installs and runs the engine from inside a host application.

The engine is the Python environment that pointprior is installed in. It runs as a child process, because torch and a
second Qt cannot be loaded into a host. This package needs only the standard library of Python 3.10, and each plugin
carries its own copy.
"""
