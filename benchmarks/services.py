"""A team that must build, verify and release many services while the world breaks builds."""

from .families import Draft

SHAPES = ("independent", "coupled", "sabotaged", "leaky")


def services(shape: str, size: int) -> Draft:
    """Unless `independent`, they share a test rig and each waits for two others.

    The last of the `sabotaged` can be broken without end, and releasing the last of the `leaky` may break the shield.
    """
    draft = Draft(facts=["leaked", "rig_in_use"], clauses=["shield never(leaked())"])
    builds, checks, releases = (draft.members.setdefault(member, {}) for member in ("dev", "qa", "ops"))
    for index in range(size):
        built, verified, released = (f"{stage}{index}" for stage in ("built", "verified", "released"))
        draft.facts += [built, verified, released]
        draft.goals.append(f"{released}()")
        draft.clauses.append(f"floor entrench(implies({released}(), {verified}()))")
        to_check, checked, to_release = [f"{built}()"], [f":{verified}"], [f"{verified}()"]
        if shape != "independent":
            to_check.append("not rig_in_use()")
            checked.append(":rig_in_use")
            to_release += [f"released{earlier}()" for earlier in {index // 2, index - 1} if index]
        flaw = shape if index == size - 1 else None
        builds[f"build{index}"] = f"requires: not {built}(), sets: [:{built}]"
        checks[f"verify{index}"] = f"requires: {' and '.join(to_check)}, sets: [{', '.join(checked)}]"
        release = f"requires: {' and '.join(to_release)}, sets: [:{released}]"
        releases[f"release{index}"] = release + (", may_set: [:leaked]" if flaw == "leaky" else "")
        breakage = f"requires: {built}() and not {released}(), clears: [:{built}, :{verified}]"
        draft.world[f"break{index}"] = breakage + ("" if flaw == "sabotaged" else ", times: 1")
    if shape != "independent":
        checks["free_rig"] = "clears: [:rig_in_use]"
    return draft
