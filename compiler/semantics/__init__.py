"""What conditions and plans mean. The checker, the gate, the prover and the analyses all take it from here.

Start with `builtins/`, where each operator and function of the language is one record. The modules beside it are
generic over those records: `evaluator` computes a condition on a `frames.Frame`, `reads` and `polarity` say what it
depends on, `monitors` follow it through time, and `printing` writes it back as text. `verdict_plan` works out which
rules and capabilities apply to an agent.
"""
