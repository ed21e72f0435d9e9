"""The sampler's fast path on the CPU: warp and mix in one pass, compiled by numba.

Images that share a matrix share their sampling positions, and so do an image's channels. With
either as the innermost axis, a tap is one vector load and its weight is computed once. The output
is made a tile at a time, view by view, so the stack of views never exists.
"""
