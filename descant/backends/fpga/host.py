"""The host's side of a design: it loads the machine, packs samples, and unpacks results."""

from collections.abc import Mapping

import numpy as np

from descant.backends.binding import result_for
from descant.backends.fpga.design import Design, Placed
from descant.backends.fpga.simulator import Device, Simulator
from descant.backends.streaming import Simulation, words_of
from descant.dialects.simd.machine import WORD_BITS, Memory
from descant.ir.signature import Port, Role
from descant.ir.streams import Stream
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError, listing


def _in_units(port: Port, words: Array) -> Array:
    """A first axis for the sample is kept."""
    return result_for(port, words.reshape(-1, *port.shape).astype(port.dtype), True)


class Host:
    def __init__(self, design: Design, device: Device | None = None):
        self.design, self.device = design, device or Simulator(design.instructions, design.machine)
        self.ports = [each.port for each in design.arguments]
        self._samples, self._given = 0, set[str]()
        for memory, image in design.images.items():
            self.device.write(memory, np.arange(len(image)), image)

    def store(self, each: Placed, words: Array) -> None:
        self.device.write(each.access.memory, each.addresses, words.reshape(-1))

    def packed(self, words: Mapping[str, Array], count: int) -> Array:
        """From the words of each input to the samples of the incoming stream."""
        samples = np.zeros((count, self.design.transfers * self.design.machine.input_words), INT32)
        for each in self.design.arguments:
            if each.access.memory is Memory.INPUT:
                samples[:, each.addresses] = words[each.port.name].reshape(count, -1)
        return samples

    def words_of_result(self, each: Placed, outputs: Array) -> Array:
        if each.access.memory is Memory.OUTPUT:
            return outputs[:, each.addresses]
        return self.device.read(each.access.memory, each.addresses)

    def run(self, stream: Stream, epochs: int = 1) -> dict[str, Array]:
        wanted = [*self.design.unset, *(x.name for x in self.ports if x.role is Role.INPUT)]
        given = {*stream.samples, *stream.settings, *self._given}
        if missing := [name for name in wanted if name not in given]:
            raise DescantError(f"no value is given for {listing(missing)}")
        for each in self.design.arguments:
            if (name := each.port.name) in stream.settings.keys() - self._given:
                self.store(each, words_of(each.port, stream.settings[name][None], WORD_BITS))
                self._given.add(name)
        inputs = (x for x in self.ports if x.role is Role.INPUT)
        words = {x.name: words_of(x, stream.samples[x.name], WORD_BITS) for x in inputs}
        outputs = self.device.stream(self.packed(words, stream.count), epochs)
        self._samples += len(outputs)
        results = (x for x in self.design.results if x.port.updates is None)
        return {x.port.name: _in_units(x.port, self.words_of_result(x, outputs)) for x in results}

    def so_far(self) -> Simulation:
        device, states = self.device, dict[str, Array]()
        for each in self.design.results:
            if (name := each.port.updates) is not None:
                words = device.read(each.access.memory, each.addresses)
                states[name] = _in_units(each.port, words)[0, ...]
        figures = self._samples, device.cycles, self.design.cycles_per_sample
        return Simulation(states, (*device.overflows,), *figures)
