"""The checked program, as frozen records that the prover, the gate and the store all share.

`plans` has the declarations, `expressions` the conditions in them, and `codec` their stored form.
"""
