"""The call protocol: how one tool call is checked, judged, certified, run and recorded.

It knows no run, mount or framework. Start with `protocol.py`, which reads as the six steps of a call. `interfaces.py`
says what a host must supply, and `steps.py` has the stored record and its table of states.
"""
