"""Loops as LLVM's vector instructions, compiled by the back end that Numba uses.

Numba itself would take many seconds over each model, and vectorises only where it can prove that
to be safe. Loops of the same form share their code, and differ in their tables.
"""

import ctypes
import threading
from copy import copy
from functools import cache
from math import factorial
from typing import Any

import numpy as np

from harness.estimate import Floats, Integers
from harness.problems.continuous.lanes.loops import ROW_BLOCK, Loops, Node, Product, Sink
from harness.problems.continuous.native import LANES, SIGNATURE, Native, in_parts

V, WHOLE, MASK = (f"<{LANES} x {kind}>" for kind in ("double", "i64", "i1"))
ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}
INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc"}
MIN_THREAD_ITERATIONS = 20_000  # about 100 µs, which repays waking a thread
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # multiples of the first are exact
ROUNDER = 1.5 * 2.0**52  # adding it leaves a number's nearest integer in the low bits
HALF_ROOT_TWO_BITS = 0x3FE6A09E667F3BCD


def _vector(value: Any) -> str:
    entry = f"i64 {value}"
    if not isinstance(value, int):
        entry = f"double 0x{np.float64(value).view(np.uint64):016X}"
    return f"<{', '.join([entry] * LANES)}>"


class _Writer:
    """The instructions of one function. Its methods return the name of their result."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._count = 0

    def __call__(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def read(self, kind: str, base: str, index: Any) -> str:
        return self(f"load {kind}, ptr {self(f'getelementptr {kind}, ptr {base}, i64 {index}')}")

    def whole(self, base: str, index: Any) -> str:
        return self(f"zext i32 {self.read('i32', base, index)} to i64")

    def slot(self, index: Any) -> str:
        return self(f"getelementptr {V}, ptr %work, i64 {index}")

    def store(self, value: str, pointer: str) -> None:
        self.lines.append(f"store {V} {value}, ptr {pointer}")

    def spread(self, number: str) -> str:
        first = self(f"insertelement {V} poison, double {number}, i32 0")
        return self(f"shufflevector {V} {first}, {V} poison, <{LANES} x i32> zeroinitializer")

    def begin(self, name: str) -> str:
        """Open a loop, which runs at least once, and return its counter."""
        self.lines += [f"br label %{name}.in", f"{name}.in:", f"br label %{name}", f"{name}:"]
        self.lines.append(f"%{name}.i = phi i64 [0, %{name}.in], [%{name}.next, %{name}.end]")
        return f"%{name}.i"

    def end(self, name: str, limit: Any, stride: int = 1) -> None:
        self.lines += [f"br label %{name}.end", f"{name}.end:"]
        self.lines.append(f"%{name}.next = add i64 %{name}.i, {stride}")
        more = self(f"icmp slt i64 %{name}.next, {limit}")
        self.lines += [f"br i1 {more}, label %{name}, label %{name}.out", f"{name}.out:"]

    def op(self, op: Any, *given: Any) -> str:
        """Truth values are 0 and 1, which LLVM turns back into masks."""
        args = [one if isinstance(one, str) else _vector(float(one)) for one in given]
        x, y = args[0], args[-1]
        if op in ARITHMETIC:
            return self(f"{ARITHMETIC[op]} contract {V} {x}, {y}")
        if op in COMPARISONS:
            return self(f"uitofp {MASK} {self(f'fcmp {COMPARISONS[op]} {V} {x}, {y}')} to {V}")
        if op in INTRINSICS:
            return self(f"call {V} @llvm.{INTRINSICS[op]}.v{LANES}f64({V} {x})")
        if op == "neg":
            return self(f"fneg {V} {x}")
        if op == "select":
            holds = self(f"fcmp une {V} {x}, zeroinitializer")
            return self(f"select {MASK} {holds}, {V} {args[1]}, {V} {y}")
        if op in ("max", "min"):  # a NaN in either is kept
            is_first = self.op("lt", *((y, x) if op == "max" else (x, y)))
            return self.op("select", self.op("ne", x, x), x, self.op("select", is_first, x, y))
        if op in ("exp", "log"):
            return getattr(self, f"_{op}")(x)
        if isinstance(op, tuple):
            return self._unless_extreme(op[1], x, y)
        result, function = "poison", self(f"inttoptr i64 {op} to ptr")
        for lane in range(LANES):
            numbers = (f"double {self(f'extractelement {V} {one}, i32 {lane}')}" for one in args)
            number = self(f"call double {function}({', '.join(numbers)})")
            result = self(f"insertelement {V} {result}, double {number}, i32 {lane}")
        return result

    def _unless_extreme(self, address: int, x: str, series: str) -> str:
        """Return Stirling's series in the lanes where it holds, and else what a C function says."""
        holds = self.op("mul", self.op("lt", 1e-300, x), self.op("lt", x, 1e25))
        fails = self(f"bitcast {MASK} {self(f'fcmp oeq {V} {holds}, zeroinitializer')} to i{LANES}")
        is_any, name = self(f"icmp ne i{LANES} {fails}, 0"), f"b{self._count}"
        self.lines += [f"br label %{name}", f"{name}:"]
        self.lines += [f"br i1 {is_any}, label %{name}.slow, label %{name}.end", f"{name}.slow:"]
        mixed = self.op("select", holds, series, self.op(address, x))
        self.lines += [f"br label %{name}.end", f"{name}.end:"]
        return self(f"phi {V} [{series}, %{name}], [{mixed}, %{name}.slow]")

    def _series(self, x: str, coefficients: list[float]) -> str:
        """Sum even and odd powers apart, which halves the chain that each step waits on."""
        square, halves = self.op("mul", x, x), []
        for part in (coefficients[::2], coefficients[1::2]):
            total: Any = part[-1]
            for coefficient in part[-2::-1]:
                total = self.op("add", self.op("mul", total, square), coefficient)
            halves.append(total)
        return self.op("add", self.op("mul", halves[1], x), halves[0])

    def _bits(self, op: str, x: str, y: Any) -> str:
        return self(f"{op} {WHOLE} {x}, {y if isinstance(y, str) else _vector(y)}")

    def _exp(self, x: str) -> str:
        op = self.op
        x = op("select", op("lt", x, -750), -750, op("select", op("lt", 750, x), 750, x))
        shifted = op("add", op("mul", x, 1 / np.log(2)), ROUNDER)
        count = op("sub", shifted, ROUNDER)
        rest = op("sub", op("sub", x, op("mul", count, LN2_HIGH)), op("mul", count, LN2_LOW))
        result = self._series(rest, [1 / factorial(power) for power in range(14)])
        bits = self(f"bitcast {V} {shifted} to {WHOLE}")
        doublings = self._bits("sub", bits, int(np.float64(ROUNDER).view(np.int64)))
        half = self._bits("ashr", doublings, 1)
        # In two factors, so that the result overflows and underflows as it should.
        for part in (half, self._bits("sub", doublings, half)):
            power = self._bits("shl", self._bits("add", part, 1023), 52)
            result = op("mul", result, self(f"bitcast {WHOLE} {power} to {V}"))
        return result

    def _log(self, x: str) -> str:
        op = self.op
        is_tiny = op("lt", x, 2.0**-1000)
        bits = self(f"bitcast {V} {op('select', is_tiny, op('mul', x, 2.0**64), x)} to {WHOLE}")
        doublings = self._bits("ashr", self._bits("sub", bits, HALF_ROOT_TWO_BITS), 52)
        bits = self._bits("sub", bits, self._bits("shl", doublings, 52))
        mantissa = self(f"bitcast {WHOLE} {bits} to {V}")
        ratio = op("div", op("sub", mantissa, 1), op("add", mantissa, 1))
        series = self._series(op("mul", ratio, ratio), [2 / odd for odd in range(1, 21, 2)])
        short = self(f"trunc {WHOLE} {doublings} to <{LANES} x i32>")
        count = op("sub", self(f"sitofp <{LANES} x i32> {short} to {V}"), op("mul", is_tiny, 64))
        result = op("add", op("mul", ratio, series), op("mul", count, np.log(2)))
        result = op("select", op("lt", x, np.inf), result, x)
        return op("select", op("le", x, 0), op("select", op("eq", x, 0), -np.inf, np.nan), result)


type _Piece = tuple[list[str], list[Any], list[Any]]  # instructions, and their two tables


def _loop(sinks: list[Sink], reads: dict[Node, Integers]) -> _Piece:
    """Its whole numbers are the length, each run's first slot, and the tables of other slots."""
    write, length = _Writer(), len(sinks[0].slots)
    before, body, after = write.lines, list[str](), list[tuple[str, str]]()
    firsts, tables, data, names = [length], list[Integers](), list[Floats](), dict[Node, str]()

    def place(slots: Integers) -> tuple[str, bool]:
        """Return a pointer to the slot, and whether it is the same throughout."""
        strides = np.diff(slots)
        if (strides != strides[:1]).any():
            tables.append(slots)
            index = write(f"add i64 %loop.i, {write(f'mul i64 %length, {len(tables) - 1}')}")
            return write.slot(write.whole("%tables", index)), False
        write.lines = before
        firsts.append(slots[0])
        first = write.whole("%wholes", len(firsts) - 1)
        if not strides.any():
            return write.slot(first), True
        write.lines = body
        return write.slot(
            write(f"add i64 {first}, {write(f'mul i64 %loop.i, {strides[0]}')}")
        ), False

    def value(node: Node) -> str:
        if node not in names:
            if node.op == "load" or node in reads:
                names[node] = write(f"load {V}, ptr {place(reads.get(node, node.table))[0]}")
                write.lines = body
            elif node.op == "literal":
                names[node] = _vector(node.table[0])
            elif node.op == "data":
                index = write(f"add i64 %loop.i, {write(f'mul i64 %length, {len(data)}')}")
                names[node] = write.spread(write.read("double", "%reals", index))
                data.append(node.table)
            else:
                names[node] = write.op(node.op, *[value(arg) for arg in node.args])
        return names[node]

    write.lines = body
    write.begin("loop")
    for node, slots, combine in sinks:
        result, (pointer, is_same) = value(node), place(slots)
        if combine and is_same:  # a running total stays in a register
            after.append((total := write(f"alloca {V}"), pointer))
            write.store(write(f"load {V}, ptr {pointer}"), total)
            pointer = total
        write.lines = body
        if combine:
            result = write.op(combine, write(f"load {V}, ptr {pointer}"), result)
        write.store(result, pointer)
    write.end("loop", "%length")
    for total, pointer in after:
        write.store(write(f"load {V}, ptr {total}"), pointer)
    before.append(f"%tables = getelementptr i32, ptr %wholes, i64 {len(firsts)}")
    return before + body, [firsts, *tables], data


def _product(product: Product) -> _Piece:
    write, (rows, columns) = _Writer(), product.matrix.shape
    totals = [write(f"alloca {V}") for _ in range(ROW_BLOCK)]
    first, width = write.whole("%wholes", 1), write.whole("%wholes", 2)
    row = write.begin("rows")
    for total in totals:
        write.store("zeroinitializer", total)
    column = write.begin("columns")
    slot = write.slot(write.whole("%wholes", write(f"add i64 {column}, 3")))
    entry, start = write(f"load {V}, ptr {slot}"), write(f"mul i64 {row}, {width}")
    start = write(f"add i64 {start}, {write(f'mul i64 {column}, {ROW_BLOCK}')}")
    for offset, total in enumerate(totals):
        weight = write.spread(write.read("double", "%reals", write(f"add i64 {start}, {offset}")))
        term = write.op("mul", weight, entry)
        write.store(write.op("add", write(f"load {V}, ptr {total}"), term), total)
    write.end("columns", width)
    for offset, total in enumerate(totals):
        slot = write.slot(write(f"add i64 {write(f'add i64 {first}, {row}')}, {offset}"))
        write.store(write(f"load {V}, ptr {total}"), slot)
    write.end("rows", "%length", ROW_BLOCK)
    packed = product.matrix.reshape(-1, ROW_BLOCK, columns).swapaxes(1, 2).ravel()
    return write.lines, [[rows, product.first, columns], product.vector], [packed]


def _entry(inputs: int, outputs: int, calls: int, forms: int, wholes: int, reals: int) -> list[str]:
    """For each block of points: copy it in, make every call, and copy the results out.

    The whole numbers begin with each call's form and two offsets, and then the results' slots.
    """
    write = _Writer()
    write.lines += [
        f"%wholes = inttoptr i64 {wholes} to ptr",
        f"%reals = inttoptr i64 {reals} to ptr",
    ]
    block = write.begin("blocks")
    left = write.spread(write(f"sitofp i64 {write(f'sub i64 %count, {block}')} to double"))
    lanes = ", ".join(f"double {lane}.0" for lane in range(LANES))
    mask = f"{MASK} {write(f'fcmp olt {V} <{lanes}>, {left}')}"

    def column(array: str, row: str) -> str:
        index = write(f"add i64 {write(f'mul i64 {row}, %count')}, {block}")
        return write(f"getelementptr double, ptr {array}, i64 {index}")

    source = column("%points", row := write.begin("in"))
    spare = write.spread(write(f"load double, ptr {source}"))  # unused lanes repeat a real point
    taken = write(
        f"call {V} @llvm.masked.load.v{LANES}f64.p0(ptr {source}, i32 8, {mask}, {V} {spare})"
    )
    write.store(taken, write.slot(row))
    write.end("in", inputs)
    call = write.begin("calls")
    form, *offsets = (write.whole("%wholes", write(f"add i64 {call}, {at}")) for at in range(3))
    own = write(f"getelementptr i32, ptr %wholes, i64 {offsets[0]}")
    data = write(f"getelementptr double, ptr %reals, i64 {offsets[1]}")
    function, length = write.read("ptr", "@forms", form), write.whole(own, 0)
    write.lines.append(f"call void {function}(ptr %work, ptr {own}, ptr {data}, i64 {length})")
    write.end("calls", 3 * calls, 3)
    row = write.begin("out")
    slot = write.slot(write.whole("%wholes", write(f"add i64 {row}, {3 * calls}")))
    result, target = write(f"load {V}, ptr {slot}"), column("%results", row)
    write.lines.append(
        f"call void @llvm.masked.store.v{LANES}f64.p0({V} {result}, ptr {target}, i32 8, {mask})"
    )
    write.end("out", outputs)
    write.end("blocks", "%count", LANES)
    table = ", ".join(f"ptr @form{form}" for form in range(forms))
    return [
        f"@forms = constant [{forms} x ptr] [{table}]",
        *(f"declare {V} @llvm.{name}.v{LANES}f64({V})" for name in INTRINSICS.values()),
        f"declare {V} @llvm.masked.load.v{LANES}f64.p0(ptr, i32, {MASK}, {V})",
        f"declare void @llvm.masked.store.v{LANES}f64.p0({V}, ptr, i32, {MASK})",
        "define i32 @evaluate(ptr %points, ptr %results, i64 %count, ptr %work) {",
        *write.lines,
        "ret i32 0 }",
    ]


@cache
def _processor() -> dict[str, str]:
    from llvmlite import binding
    from numba.core import codegen

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return {"cpu": binding.get_host_cpu_name(), "features": codegen.get_host_cpu_features()}


def _compiled(source: str) -> Any:
    from llvmlite import binding

    processor = _processor()
    machine = binding.Target.from_default_triple().create_target_machine(**processor, jit=True)
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


class Program(Native):
    """The machine code of some loops. Their first slots hold the point."""

    is_compiled = True

    def __init__(self, loops: Loops, inputs: int, outputs: Integers) -> None:
        loops.write(np.zeros(1), loops.allocate(1))  # so that there is a call to make
        pieces = [
            _product(work) if isinstance(work, Product) else _loop(*work)
            for work in loops.scheduled()
        ]
        forms: dict[str, int] = {}
        calls, offsets = [], np.array([3 * len(pieces) + len(outputs), 0])
        for lines, *tables in pieces:
            calls += [forms.setdefault("\n".join(lines), len(forms)), *offsets]
            offsets = offsets + [sum(map(len, parts)) for parts in tables]
        wholes: list[Any] = [calls, outputs, *(part for piece in pieces for part in piece[1])]
        self._wholes = np.concatenate(wholes).astype(np.int32)
        self._reals = np.concatenate([*(part for piece in pieces for part in piece[2]), [0.0]])
        addresses = self._wholes.ctypes.data, self._reals.ctypes.data
        source = _entry(inputs, len(outputs), len(pieces), len(forms), *addresses)
        for text, form in forms.items():
            arguments = "ptr noalias %work, ptr noalias %wholes, ptr noalias %reals, i64 %length"
            source += [f"define internal void @form{form}({arguments}) {{", text, "ret void }"]
        self._engine = _compiled("\n".join(source))
        self.address = self._engine.get_function_address("evaluate")
        self._function = SIGNATURE(self.address)
        self._inputs, self._outputs, self._size = inputs, len(outputs), loops.size
        self._iterations = loops.iterations
        self._constants, self._own = loops.constants, threading.local()
        self._held: Floats = np.empty(0)

    def holding(self, numbers: Floats) -> "Program":
        """Return the same code with a workspace of its own, where these follow the point."""
        program = copy(self)
        program._held, program._own = numbers, threading.local()
        return program

    @property
    def workspace(self) -> int:
        if not hasattr(self._own, "address"):
            self._own.numbers = numbers = np.zeros((self._size + 1) * LANES)
            vector_bytes = LANES * ctypes.sizeof(ctypes.c_double)
            aligned = numbers[-numbers.ctypes.data % vector_bytes // numbers.itemsize :]
            slots = aligned[: self._size * LANES].reshape(-1, LANES)
            slots[list(self._constants.values())] = np.frombuffer(b"".join(self._constants))[
                :, None
            ]
            slots[self._inputs : self._inputs + len(self._held)] = self._held[:, None]
            self._own.address = aligned.ctypes.data
        return self._own.address

    def __call__(self, points: Floats) -> Floats:
        iterations = self._iterations * points.shape[1] // LANES
        return in_parts(self._evaluate, points, iterations // MIN_THREAD_ITERATIONS)

    def _evaluate(self, points: Floats) -> Floats:
        points = np.ascontiguousarray(points, float)
        size, count = points.shape
        assert size == self._inputs
        results = np.empty((self._outputs, count))
        if count:
            self._function(points.ctypes.data, results.ctypes.data, count, self.workspace)
        return results
