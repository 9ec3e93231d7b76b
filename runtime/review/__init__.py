"""What a change would mean, and whether stored verdicts still follow from their plans.

Start with `changes`, which reviews a change, and `replay`, which is behind `cc2 audit verify --replay`.
"""
