"""Random variations of training data.

`scene` varies a whole scene before its terrain is estimated, so the features show the errors that the variation causes.
`crop` varies each training crop afterwards, which is cheap enough for every step.
"""
