"""The Processing algorithms. Each converts its parameters, and runs a job in the engine."""
