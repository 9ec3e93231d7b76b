"""The checked program: frozen records that the prover, the gate and the store all share."""
