"""The E-step in C, how rows are laid out for it, and the threads that run it.

It is exact, in doubles, and takes a probability per step and state, so one kernel serves every model. Equal
rows are pooled and sorted into a tree, attributes are summed out early, and the likelihoods of blocks of
answers are looked up (csrc/estep.h). States go one tile at a time, to keep the tables in cache. If a row
would underflow, the sweep is repeated with each power of two carried in an integer. No students x states
array is held.
"""
