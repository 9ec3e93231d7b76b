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


def flaky_services(size: int, shape: str = "coupled") -> Draft:
    """Each service's test run may fail, and passes in the end."""
    draft = services(shape, size)
    checks = draft.members["qa"]
    for index in range(size):
        requires = checks[f"verify{index}"].partition(", sets:")[0]
        rig = "" if shape == "independent" else ", sets: [:rig_in_use]"
        checks[f"verify{index}"] = f"{requires}{rig}, may_set: [:verified{index}], fair: true"
    return draft


def budgeted_services(size: int, spare: int, shape: str = "coupled") -> Draft:
    """Steps cost 1 to 3, and the budget is `spare` more than the worst case, in which every build is broken once."""
    draft = services(shape, size)
    for (member, tasks), cost in zip(draft.members.items(), (2, 3, 1), strict=True):
        draft.members[member] = {
            task: f"{how}, cost: {0 if task == 'free_rig' else cost}" for task, how in tasks.items()
        }
    draft.clauses.append(f"budget cost: {11 * size + spare}")
    return draft
