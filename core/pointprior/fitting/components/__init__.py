"""The components of a fit. Each is a function that proposes changes to a `GreedySearch`; `registry` orders them."""
