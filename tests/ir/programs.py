"""Random kernels, and an interpreter for them in plain Python integers that shares no code with kernlab."""

import itertools
import operator
import random
from collections import defaultdict

BITS = {"i8": 8, "u8": 8, "i16": 16, "u16": 16, "i32": 32, "u32": 32, "i64": 64, "u64": 64}


class Undefined(Exception):
    """A division by zero, or a shift or power with no result."""


def wrap(value, dtype):
    if dtype == "bool":
        return int(value != 0)
    value %= 1 << BITS[dtype]
    return value - (1 << BITS[dtype]) if dtype[0] == "i" and value >> (BITS[dtype] - 1) else value


def quotient(a, b):
    if b == 0:
        raise Undefined
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def checked(function, allowed):
    def run(a, b):
        if b not in allowed:
            raise Undefined
        return function(a, b)

    return run


ARITHMETIC = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": quotient,
    "%": lambda a, b: a - b * quotient(a, b), "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip
TESTS = {"<": operator.lt, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}


class Program:
    """`text` is the dump. `run()` gives the values seen on each line, and the indices of each access."""

    def __init__(self, seed, wild=True, data=True):
        self.random, self.wild, self.data = random.Random(seed), wild, data
        self.lines, self.visible, self.accesses, self.names = [], [], {}, itertools.count(2)
        self.length = self.random.choice([4, 16, 40, 200])
        self.lines += ["r0: i64 = param global shape=NULL", f"r1: i64 = storage local, len={self.length}"]
        self.body, self.axes = [], {}
        for axis, kind in enumerate(self.random.choices(["local", "group"], k=2)):
            size = self.random.randint(1, 9)
            over = self.constant("i64", size)
            text = (
                f"local_{size}_index({axis})"
                if kind == "local"
                else f"group_{over}_index({axis}) over {over}"
            )
            name = self.define("i64", text, None)
            self.axes[name] = (kind, size)
        self.block(self.random.randint(8, 30), 0)
        self.access()
        self.text = "\n".join(self.lines) + "\n\n\n"

    def define(self, dtype, text, function, *operands):
        name = f"r{next(self.names)}"
        self.lines.append(f"{name}: {dtype} = {text}")
        self.body.append(("value", len(self.lines), name, dtype, function, operands))
        self.visible.append((name, dtype))
        return name

    def constant(self, dtype, value=None):
        if value is None:
            value = self.random.randint(-3, 9)
            if self.wild and self.random.random() < 0.2:
                value = self.random.choice([1, -1]) * (1 << self.random.randint(3, 63)) - self.random.randint(
                    0, 1
                )
        value = wrap(value, dtype)
        return self.define(dtype, ["false", "true"][value] if dtype == "bool" else value, lambda: value)

    def pick(self, dtype, fresh=0.25):
        names = [name for name, own in self.visible if own == dtype]
        if not names or self.random.random() < fresh:
            return self.constant(dtype)
        return self.random.choice(
            self.random.choice([names, names[-3:], [*self.axes] * (dtype == "i64") or names])
        )

    def condition(self, dtype="i64"):
        sign, a, b = self.random.choice([*TESTS]), self.pick(dtype, 0), self.pick(dtype, 0.6)
        test = self.define("bool", f"{a} {sign} {b}", TESTS[sign], a, b)
        if self.random.random() < 0.3:
            a, b = self.random.sample([a, b], 2)
            self.define(dtype, f"{a} - {b}", operator.sub, a, b)
        choice, other = self.random.random(), self.pick("bool", 0)
        if choice < 0.3:
            return self.define("bool", f"{test} && {other}", lambda a, b: a and b, test, other)
        if choice < 0.4:
            return self.define("bool", f"{test} || {other}", lambda a, b: a or b, test, other)
        return self.define("bool", f"!{test}", operator.not_, test) if choice < 0.5 else test

    def value(self):
        choose = self.random.choice
        dtype = choose([own for _, own in self.visible if own != "bool"])
        a, b, c = self.pick(dtype, 0), self.pick(dtype, 0.5), self.pick(dtype)
        kind = choose(
            ["infix"] * 6
            + ["mask", "mad", "max", "unary", "test", "rest"]
            + ["cast", "cast", "rare"] * self.wild
        )
        if kind == "infix":
            sign = choose([*ARITHMETIC, "+", "+", "-", "*"])
            self.define(dtype, f"{a} {sign} {b}", ARITHMETIC[sign], a, b)
        elif kind == "mask":
            test = self.condition(dtype)
            mask = self.define(dtype, f"{dtype}({test})", int, test)
            self.define(dtype, f"{mask} * {a}", operator.mul, mask, a)
        elif kind == "rest":
            whole = self.define(dtype, f"{a} / {b}", quotient, a, b)
            product = self.define(dtype, f"{b} * {whole}", operator.mul, b, whole)
            self.define(dtype, f"{a} - {product}", operator.sub, a, product)
        elif kind == "mad":
            self.define(dtype, f"{a} * {b} + {c}", lambda a, b, c: a * b + c, a, b, c)
        elif kind == "max":
            self.define(dtype, f"max({a}, {b})", max, a, b)
        elif kind == "unary":
            unary = {"-{}": operator.neg, "~{}": operator.invert, "abs({})": abs, "!{}": operator.not_}
            form = choose([*unary])
            self.define(dtype, form.format(a), unary[form], a)
        elif kind == "test":
            self.condition(dtype)
        elif kind == "cast":
            target = choose([*BITS, "i64", "i64", "i64", "bool"])
            as_bits = BITS.get(target) == BITS[dtype] and self.random.random() < 0.5
            self.define(target, f"bits({target}){a}" if as_bits else f"{target}({a})", int, a)
        else:
            rare = {
                "{} << {}": checked(operator.lshift, range(BITS[dtype])),
                "{} >> {}": checked(operator.rshift, range(BITS[dtype])),
                "pow({}, {})": checked(lambda a, b: pow(a, b, 1 << 64), range(1 << 64)),
            }
            form = choose([*rare])
            self.define(dtype, form.format(a, b), rare[form], a, b)

    def access(self):
        index, lanes = self.pick("i64", 0), self.random.choice([1, 1, 1, 2, 4])
        if lanes == 1:
            self.lines.append(f"r1[{index} @ Scalar] = {index}")
        else:
            self.lines.append(f"r{next(self.names)}: i64 = r1[{index} @ Vec({lanes})]")
        self.accesses[len(self.lines)] = lanes
        self.body.append(("access", len(self.lines), index))

    def block(self, size, depth):
        for _ in range(size):
            choice = self.random.random()
            if choice < 0.15:
                self.access()
            elif choice < 0.19 and self.data:
                loaded = lambda _: self.random.choice([-(2**63), -7, 0, 1, 3, 2**63 - 1])  # noqa: E731
                zero = self.constant("i64", 0)
                self.define("i64", f"r0[{zero} @ Scalar]", loaded, zero)
            elif choice < 0.33 and depth < 3:
                self.nested(depth)
            else:
                self.value()

    def nested(self, depth):
        name = None
        if self.random.random() < 0.6:
            head = self.condition()
            self.lines.append(f"if {head} {{")
        else:
            limit, source = self.constant("i64", self.random.randint(2, 4)), self.pick("i64", 0)
            head = self.define("i64", f"{source} % {limit}", ARITHMETIC["%"], source, limit)
            head, name = self.random.choice([head, limit, limit]), f"r{next(self.names)}"
            self.lines.append(f"for {name} in 0..{head} {{")
        outer, visible, line, self.body = self.body, len(self.visible), len(self.lines), []
        self.visible += [(name, "i64")] * bool(name)
        self.block(self.random.randint(1, 5), depth + 1)
        self.access()
        outer.append(("block", line, name, head, self.body))
        self.body, self.visible = outer, self.visible[:visible]
        self.lines.append("}")

    def run(self):
        """`values[line]` is a set. `indices[line]` maps each index to the points that use it."""
        self.values, self.indices, self.undefined = (
            defaultdict(set),
            defaultdict(lambda: defaultdict(list)),
            False,
        )
        for point in itertools.product(*(range(size) for _, size in self.axes.values())):
            self._run(self.body, dict(zip(self.axes, point, strict=True)), {})
        return self

    def _run(self, body, known, loops):
        """What is undefined is left out of `known`, and so is all that depends on it."""
        for kind, line, name, *rest in body:
            if kind == "access" and name in known:
                self.indices[line][known[name]].append({axis: known[axis] for axis in self.axes} | loops)
            elif kind == "block" and rest[0] in known:
                for step in range(known[rest[0]]):
                    self.values[line] |= {step} if name else set()
                    own = {name: step} if name else {}
                    self._run(rest[1], known | own, loops | own)
            elif kind == "value" and all(operand in known for operand in rest[2]):
                dtype, function, operands = rest
                try:
                    if function:
                        known[name] = wrap(int(function(*(known[operand] for operand in operands))), dtype)
                    self.values[line].add(known[name])
                except Undefined:
                    self.undefined = True
