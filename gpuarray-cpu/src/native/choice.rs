//! Whether a function is interpreted or compiled, and whether for one lane at a time or for several.

use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{
    Binary, Function, Math, Op, Part, Place, Root, Stmt, Unary, Value, for_each_statement,
};
use rustc_hash::FxHashMap;

use super::lanes::{WIDTH, is_packable, vector_count};
use super::operations::{has_vector_form, is_called_out};
use super::statements::catches_faults;
use crate::lifetimes::Lifetimes;

/// What runs kernels. All give the same bits, and only tests choose.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Engine {
    /// Whichever suits each kernel.
    #[default]
    Best,
    /// The interpreter alone, as on a processor that has no native code.
    Interpreter,
    /// Native code wherever it can be, which Cranelift first verifies.
    Native,
}

/// How a value differs between neighbouring lanes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Spread {
    Same,
    /// By a constant step along a row.
    Ramp,
    Varies,
}

pub struct Variation<'a> {
    function: &'a Function,
    /// Those that are absent are the same in every lane.
    spreads: FxHashMap<Root, Spread>,
}

/// The time for one element, in simple scalar instructions.
#[derive(Default)]
struct Costs {
    interpreted: f64,
    scalar: f64,
    packed: f64,
}

impl Variation<'_> {
    pub fn of<'a>(function: &'a Function, positions: &[usize]) -> Variation<'a> {
        let mut all = Variation { function, spreads: FxHashMap::default() };
        // A loop carries what a variable holds back to earlier statements.
        loop {
            let mut has_changed = false;
            for_each_statement(&function.body, &mut |stmt| {
                if let Some((root, spread)) = all.effect(stmt, positions).filter(|&(root, new)| new > all.spread(root))
                {
                    all.spreads.insert(root, spread);
                    has_changed |= matches!(root, Root::Var(_));
                }
            });
            if !has_changed {
                return all;
            }
        }
    }

    fn spread(&self, root: Root) -> Spread {
        self.spreads.get(&root).copied().unwrap_or(Spread::Same)
    }

    pub fn varies(&self, root: Root) -> bool {
        self.spread(root) != Spread::Same
    }

    /// What a statement defines or writes, and how that differs if all lanes come to the statement.
    fn effect(&self, stmt: &Stmt, positions: &[usize]) -> Option<(Root, Spread)> {
        let of = |value: &Value| self.spread(Root::Value(*value));
        let any = if stmt.mentions().any(|root| self.varies(root)) { Spread::Varies } else { Spread::Same };
        let (value, op) = match stmt {
            Stmt::Store(Place { root: var @ Root::Var(_), .. }, _) => return Some((*var, any)),
            Stmt::Let(value, op) => (*value, op),
            _ => return None,
        };
        let is_integer = self.function.ty(value).scalar().is_some_and(|scalar| !scalar.is_float());
        let spread = match op {
            Op::Param(k) if positions.contains(&(*k as usize)) => Spread::Ramp,
            Op::Param(_) | Op::Fault | Op::Atomic { .. } => Spread::Varies,
            _ if any == Spread::Same || !is_integer => any,
            Op::Binary(Binary::Add | Binary::Sub, a, b) if of(a) < Spread::Varies && of(b) < Spread::Varies => {
                Spread::Ramp
            }
            Op::Binary(Binary::Mul, a, b) if of(a) == Spread::Same => of(b),
            Op::Binary(Binary::Mul, a, b) if of(b) == Spread::Same => of(a),
            _ => any,
        };
        Some((Root::Value(value), spread))
    }

    /// Whether all lanes take one path, write no array, and index nothing of their own.
    fn can_be_packed(&self) -> bool {
        let mut can =
            !catches_faults(self.function) && self.function.indexed_roots().iter().all(|&root| !self.varies(root));
        for_each_statement(&self.function.body, &mut |stmt| match stmt {
            Stmt::If { cond, .. } => can &= !self.varies(Root::Value(*cond)),
            Stmt::Store(place, _) => {
                can &= matches!(place.root, Root::Var(_))
                    && (self.function.root_type(place.root).scalar().is_some() || !self.varies(place.root))
            }
            Stmt::Let(_, op) => can &= !op.has_effect(),
            _ => {}
        });
        can
    }

    /// The most vectors' worth of values that vary and are needed at one time.
    fn most_live_vectors(&self) -> isize {
        let (lifetimes, mut ends) = (Lifetimes::new(self.function), FxHashMap::<usize, isize>::default());
        let (mut now, mut live, mut most) = (0, 0, 0);
        for_each_statement(&self.function.body, &mut |stmt| {
            now += 1;
            if let Stmt::Let(value, _) = stmt
                && let Some(scalar) = self.function.ty(*value).scalar().filter(|_| self.varies(Root::Value(*value)))
            {
                live += vector_count(scalar) as isize;
                *ends.entry(lifetimes.until(*value)).or_default() += vector_count(scalar) as isize;
            }
            live -= ends.remove(&now).unwrap_or(0);
            most = most.max(live);
        });
        most
    }

    /// How many lanes native code is to take at a time, unless the interpreter is the better.
    pub fn native_width(&self, engine: Engine) -> Option<usize> {
        /// What compiling must save, since the interpreter prefetches and starts at once.
        const MARGIN: f64 = 3.0;
        const LONG_CHAIN: f64 = 8.0;
        const HALF_THE_REGISTERS: isize = 6;
        let mut costs = Costs::default();
        self.add_costs(&self.function.body, 1.0, &mut costs);
        let can_pack = (costs.packed < costs.scalar || engine == Engine::Native) && self.can_be_packed();
        let (native, width) = match can_pack {
            // Two chains of instructions keep a processor busier than one, if there are registers for both.
            true if costs.packed > LONG_CHAIN && self.most_live_vectors() <= HALF_THE_REGISTERS => {
                (costs.packed, 2 * WIDTH)
            }
            true => (costs.packed, WIDTH),
            false => (costs.scalar, 1),
        };
        let is_better = match engine {
            Engine::Interpreter => false,
            Engine::Native => true,
            // Unoptimised, the interpreter is tens of times slower, and native code is not.
            Engine::Best if cfg!(unoptimised) => costs.scalar > 0.0,
            // In a loop, all the interpreter's lanes would wait for the slowest.
            Engine::Best => self.function.summary.has_loops || 1.2 * native + MARGIN < costs.interpreted,
        };
        is_better.then_some(width)
    }

    fn add_costs(&self, block: &[Stmt], times: f64, total: &mut Costs) {
        for stmt in block {
            let [interpreted, scalar, packed] = self.costs(stmt, times > 1.0).map(|cost| cost * times);
            *total = Costs {
                interpreted: total.interpreted + interpreted,
                scalar: total.scalar + scalar,
                packed: total.packed + packed,
            };
            let times = if matches!(stmt, Stmt::Loop(..)) { 16.0 * times } else { times };
            stmt.blocks().into_iter().for_each(|inner| self.add_costs(inner, times, total));
        }
    }

    fn costs(&self, stmt: &Stmt, is_in_loop: bool) -> [f64; 3] {
        let function = self.function;
        let (value, op) = match stmt {
            Stmt::Let(value, op) => (*value, op),
            Stmt::Store(Place { root: Root::Var(_), path }, _) if path.is_empty() => return [1.0, 0.0, 0.0],
            Stmt::Store(_, value) => {
                return [8.0, 1.0, 1.0].map(|each| each * function.ty(*value).scalar_count() as f64);
            }
            Stmt::If { .. } => return [4.0, 2.0, 0.5],
            _ => return [0.2, 1.0, 1.0],
        };
        let (ty, spread) = (function.ty(value), self.spread(Root::Value(value)));
        let is_ramp = |offset: Value| self.spread(Root::Value(offset)) < Spread::Varies;
        let is_indexed = |place: &Place| place.path.iter().any(|part| matches!(part, Part::Indexed(_)));
        let each_scalar = match op {
            Op::Load(place) if is_indexed(place) => [20.0, 1.0, 2.0],
            Op::Load(Place { root: Root::Element { offset, .. }, .. }) if is_ramp(*offset) && ty.scalar().is_some() => {
                [0.2, 1.0, 2.0]
            }
            Op::Load(Place { root: Root::Element { .. }, .. }) => [5.0, 1.0, 2.0],
            Op::Atomic { .. } => [40.0, 20.0, 20.0],
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Fma(..) | Op::Cast(_) | Op::Select(..) => {
                let Some(scalar) = ty.scalar() else { return [0.6, 2.0, 0.8].map(|it| it * ty.scalar_count() as f64) };
                let last = *stmt.operands().last().expect("it has operands");
                self.operation_costs(op, [function.scalar(last), scalar], self.varies(Root::Value(last)))
            }
            _ => [0.0; 3],
        };
        let [interpreted, scalar, packed] = each_scalar.map(|each| each * ty.scalar_count() as f64);
        match spread {
            Spread::Same if is_in_loop => [interpreted, scalar, scalar / WIDTH as f64],
            Spread::Same if !matches!(op, Op::Load(_)) => [0.0; 3],
            Spread::Ramp => [0.0, scalar, packed],
            _ => [interpreted, scalar, packed],
        }
    }

    /// `types` are those of the last operand and of the result.
    fn operation_costs(&self, op: &Op, types: [Scalar; 2], last_varies: bool) -> [f64; 3] {
        let bytes = types[0].size().max(types[1].size()) as f64;
        let is_slow = matches!(op, Op::Binary(Binary::Div, ..) | Op::Unary(Unary::Math(Math::Sqrt | Math::Rsqrt), _));
        match op {
            Op::Cast(_) if is_called_out(op, types) => [1.0, 20.0, 22.0],
            _ if is_called_out(op, types) => [12.0, 50.0, 25.0],
            Op::Binary(Binary::Div | Binary::Rem, ..) if !types[1].is_float() => [16.0, 6.0, 7.0],
            _ if is_slow => [0.5 * bytes, 2.0 * bytes, 0.6 * bytes],
            _ => {
                let steps =
                    if matches!(op, Op::Select(..) | Op::Binary(Binary::Min | Binary::Max, ..)) { 2.0 } else { 1.0 };
                let packed = match has_vector_form(op, types, last_varies) {
                    true => steps * bytes.max(4.0) / 16.0,
                    false => {
                        steps
                            + types.iter().filter(|&&scalar| is_packable(scalar) && scalar != Scalar::Bool).count()
                                as f64
                    }
                };
                [0.14 * bytes, steps, packed]
            }
        }
    }
}
