"""Whether the answers show the Q-matrix's skills, or only one ability.

See docs/methods.md#whether-the-skills-exist.
"""
