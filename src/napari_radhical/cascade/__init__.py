"""The coarse-to-fine engine that finds nuclei.

A model is a series of levels, each a network that works at one pixel size. A level accepts some
pixels as nucleus, rejects others as background, and passes the undecided rest on to the next, finer
level. A pixel's children are the pixels of that finer level whose centres lie in it. At the end,
the accepted pixels are grouped into separate nuclei.

The cascade's levels count from 0 at the coarsest. "Level-0 pixels" are something else: the slide's
pixels at full resolution, as in any pyramid.
"""
