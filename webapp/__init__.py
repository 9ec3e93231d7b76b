"""The dashboard and its JSON API, on Litestar.

Start with `app`, which lists the routes. `pages` and `api` show `runtime.views`, and both turn a form or a JSON body
into one of `actions`, which calls `runtime.operations`.
"""
