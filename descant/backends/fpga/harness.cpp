// Drives the accelerator's ports for verilated.py, which sends requests down standard input.
// A request is a kind and its numbers. A reply is a kind, a count, and that many numbers.

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "Vtop.h"
#include "verilated.h"

namespace {

using Number = int64_t;
using Numbers = std::vector<Number>;

enum Request { WRITE, READ, STREAM };
enum Reply { DONE, PROGRESS, HUNG };

constexpr Number CYCLES_BETWEEN_REPORTS = 1 << 14;

Vtop* top;
FILE* replies;
Number now, deadline, patience;
Number done;      // Words or samples of this request.
Numbers outputs;  // Each word, with tlast above it.

void reply(Reply kind, const Numbers& numbers) {
  const Number head[] = {kind, Number(numbers.size())};
  fwrite(head, sizeof(Number), 2, replies);
  fwrite(numbers.data(), sizeof(Number), numbers.size(), replies);
  if (fflush(replies)) exit(1);
}

template <typename T>
std::vector<T> receive(Number count) {
  std::vector<T> items(count);
  if (fread(items.data(), sizeof(T), count, stdin) != size_t(count)) exit(0);
  return items;
}

Number number() { return receive<Number>(1)[0]; }

void be_patient() { deadline = now + patience; }

// Between the two halves of a cycle, the ports show what the clock's edge will see.
void settle() {
  top->clk = 0;
  top->eval();
}

void edge() {
  if (top->m_axis_tvalid && !top->rst)
    outputs.push_back(Number(top->m_axis_tlast) << 8 * sizeof top->m_axis_tdata | top->m_axis_tdata);
  top->clk = 1;
  top->eval();
  if (Verilated::gotFinish()) exit(1);
  if (++now > deadline) {
    reply(HUNG, {});
    exit(1);
  }
  if (now % CYCLES_BETWEEN_REPORTS == 0) reply(PROGRESS, {done});
}

void write_word(Number address, Number word) {
  top->s_axil_awaddr = address;
  top->s_axil_wdata = word;
  top->s_axil_awvalid = top->s_axil_wvalid = 1;
  for (bool answered = false; !answered;) {
    settle();
    const bool has_address = top->s_axil_awready, has_word = top->s_axil_wready;
    answered = top->s_axil_bvalid;
    edge();
    if (has_address) top->s_axil_awvalid = 0;
    if (has_word) top->s_axil_wvalid = 0;
  }
}

Number read_word(Number address) {
  top->s_axil_araddr = address;
  top->s_axil_arvalid = 1;
  for (;;) {
    settle();
    const bool has_address = top->s_axil_arready, answered = top->s_axil_rvalid;
    const int32_t word = top->s_axil_rdata;
    edge();
    if (has_address) top->s_axil_arvalid = 0;
    if (answered) return word;
  }
}

Numbers write_words() {
  const Number count = number();
  const Numbers addresses = receive<Number>(count), words = receive<Number>(count);
  for (; done < count; done++) {
    be_patient();
    write_word(addresses[done], words[done]);
  }
  return {};
}

Numbers read_words() {
  Numbers words;
  for (const Number address : receive<Number>(number())) {
    be_patient();
    words.push_back(read_word(address));
    done++;
  }
  return words;
}

// Returns the cycle of the first transfer.
Number send_sample(const char* bytes, Number transfers) {
  Number first = 0;
  top->s_axis_tvalid = 1;
  for (Number sent = 0; sent < transfers;) {
    memcpy(&top->s_axis_tdata, bytes + sent * sizeof top->s_axis_tdata, sizeof top->s_axis_tdata);
    top->s_axis_tlast = sent == transfers - 1;
    settle();
    if (top->s_axis_tready && sent++ == 0) first = now;
    edge();
  }
  top->s_axis_tvalid = 0;
  return first;
}

// Replies with the outputs, and then the cycles.
Numbers stream() {
  const Number count = number(), transfers = number(), epochs = number();
  const Number samples_register = number(), memory = number();
  const Number size = transfers * sizeof top->s_axis_tdata, total = count * epochs;
  const std::vector<char> samples = receive<char>(count * size);

  // No port shows the end of a step of training. But a read of a memory waits for it, and so is
  // late by exactly the cycles that were left. The first read here waits for earlier writes.
  be_patient();
  read_word(memory);
  const Number asked = now;
  read_word(memory);
  const Number after_the_wait = now - asked - 1;

  Number start = 0;
  for (; done < total; done++) {
    be_patient();
    const Number first = send_sample(&samples[done % count * size], transfers);
    if (done == 0) start = first;
  }
  be_patient();
  // Any sooner, the read would slip in before the last sample.
  while (uint32_t(read_word(samples_register)) < uint32_t(total - 1)) continue;
  read_word(memory);
  const Number cycles = now - after_the_wait - start;
  do {
    settle();
    edge();
  } while (top->m_axis_tvalid);

  Numbers found;
  found.swap(outputs);
  found.push_back(cycles);
  return found;
}

}  // namespace

int main() {
  // Whatever the Verilog prints must stay out of the replies.
  replies = fdopen(dup(STDOUT_FILENO), "wb");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  top = new Vtop;
  top->s_axil_bready = top->s_axil_rready = top->m_axis_tready = 1;
  patience = number();
  be_patient();
  top->rst = 1;
  settle();
  edge();
  top->rst = 0;
  for (;; done = 0) {
    const Number kind = number();
    reply(DONE, kind == WRITE ? write_words() : kind == READ ? read_words() : stream());
  }
}
