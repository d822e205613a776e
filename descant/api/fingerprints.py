"""Comparing a model with a stored fingerprint, at the input shapes that it was taken for."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Inputs, Model, OpenModel
from descant.passes.analysis.fingerprint import Fingerprint, Match
from descant.passes.quantization.profile import Profile
from descant.passes.quantization.profile_lookup import check_fingerprint, report_match
from descant.support.errors import DescantError, DescantWarning


def fingerprint_of(concrete: Model, inputs: Inputs) -> Fingerprint:
    """The fingerprint of a model that was specialised for these inputs."""
    return Fingerprint.of(
        concrete.module, fixes_inputs=any(name in inputs for name in concrete.fixed_inputs)
    )


def compare(recorded: Fingerprint, concrete: Model) -> Match:
    """A model from ONNX is imported again if the fingerprint is of another of its forms."""
    is_comparable = recorded.has_shapes_of(concrete.module) and not concrete.fixed_inputs
    module = None if is_comparable or recorded.fixes_inputs else _imported_for(recorded, concrete)
    match = recorded.compare(module or concrete.module)
    if match is not Match.SAME and (general := _general_for(recorded, concrete)) is not None:
        return Match.SAME if recorded.compare(general) is Match.SAME else match
    return match


def _general_for(recorded: Fingerprint, model: Model) -> ModuleOp | None:
    """The model with its branches and loops, and with the open sizes that are recorded."""
    if model.original is None:
        return None
    imported = model.original.model
    names = {port.name for port in imported.inputs}
    shapes = {
        name: x for name, x in recorded.shapes.items() if name in names and str not in map(type, x)
    }
    with (
        suppress(DescantError, MemoryError),
        warnings.catch_warnings(action="ignore", category=DescantWarning),
    ):
        return imported.general(shapes)[0]
    return None


def checked(profile: Profile, model: Model) -> Profile:
    """Refuse a profile of another model, and return it without the fingerprint once that is done.

    If an open model cannot be checked yet, the fingerprint stays, for each specialisation to meet.
    """
    recorded = profile.fingerprint
    if isinstance(model, OpenModel):
        if not isinstance(recorded, Fingerprint):
            return profile
        try:
            general = model.general()
        except DescantError:
            general = None
        if (
            general is not None
            and recorded.has_shapes_of(general.module)
            and compare(recorded, general) is Match.SAME
        ):
            return replace(profile, fingerprint=None)
        if general is not None and any(str in map(type, x) for x in recorded.shapes.values()):
            report_match(compare(recorded, general))
        elif (module := _imported_for(recorded, model)) is None or recorded.fixes_inputs:
            return replace(profile, fingerprint=replace(recorded, fixes_inputs=True))
        else:
            report_match(recorded.compare(module))
    elif isinstance(recorded, Fingerprint):
        report_match(compare(recorded, model))
    else:
        check_fingerprint(model.module, profile)
    return replace(profile, fingerprint=None)


def _imported_for(recorded: Fingerprint, model: Model) -> ModuleOp | None:
    """The model for the recorded shapes, if it takes them and they are all that it needs."""
    if any(str in map(type, shape) for shape in recorded.shapes.values()):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            if model.original is not None:
                names = {port.name for port in model.original.model.inputs}
                shapes = {name: shape for name, shape in recorded.shapes.items() if name in names}
                return model.original.model.specialize(shapes)[0]
            if isinstance(model, OpenModel):
                zeros = {
                    port.name: np.broadcast_to(np.zeros((), port.dtype), shape)
                    for port in model.declared
                    if (shape := recorded.shapes.get(port.name)) is not None
                    if port.default is None or port.shape != shape
                }
                concrete = model.specialize(zeros)
                return concrete.module if zeros.keys().isdisjoint(concrete.fixed_inputs) else None
    except (DescantError, MemoryError, ValueError):
        pass
    return None
