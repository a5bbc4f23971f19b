//! The functions through which `rows.cu` and `columns.cu` reduce.
//!
//! One struct, `Totals`, has the accumulators of every stage. A stage is always a constant where these
//! functions are inlined, so the compiler drops the members that it does not touch.

use std::ops::Range;

use gpuarray_core::__backend::Type;
use gpuarray_core::__backend::ir::Function;

use super::access::structure;
use super::{Unit, emit};

fn result_types(function: &Function) -> impl Iterator<Item = Type> {
    function.results.iter().map(|&result| function.ty(result))
}

/// The condition that word `k` of `totals` holds part of one of `members`, and not just padding.
fn words_of(totals: Type, members: Range<usize>) -> String {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (member, start) in members.map(|k| totals.part(k)) {
        for leaf in member.leaves() {
            let words = (start + leaf.offset) / 4..(start + leaf.offset + leaf.scalar.size()).div_ceil(4);
            match runs.last_mut().filter(|run| run.end >= words.start) {
                Some(run) => run.end = words.end,
                None => runs.push(words),
            }
        }
    }
    runs.iter().map(|run| format!("((k) >= {} && (k) < {})", run.start, run.end)).collect::<Vec<_>>().join(" || ")
}

impl Unit<'_> {
    /// Defines a function that computes `function` of `params`, and assigns its results.
    fn define(
        &mut self,
        out: &mut String,
        signature: &str,
        function: &Function,
        params: &[String],
        to: impl Fn(usize) -> String,
    ) {
        let (body, results) = self.code.body(function, params);
        emit!(*out, "DEVICE void {signature} {{\n{body}");
        out.pop();
        results.iter().enumerate().for_each(|(k, result)| emit!(*out, "    {} = {result};", to(k)));
        emit!(*out, "}}\n");
    }

    /// The same for a function of one lane of the inputs, and of what the stages have given.
    pub(super) fn elementwise(
        &mut self,
        out: &mut String,
        signature: &str,
        function: &Function,
        to: impl Fn(usize) -> String,
    ) {
        let carried = self.inputs.len()..self.inputs.len() + self.fused.carried.len();
        let lanes = (0..self.kernel.inputs.len()).chain(carried).map(|k| format!("in->m{k}.lane[lane]"));
        let params = lanes.chain((0..).map(|k| format!("given->m{k}"))).take(function.params.len());
        self.define(out, signature, function, &params.collect::<Vec<_>>(), to);
    }

    pub(super) fn stages(&mut self, out: &mut String) {
        let stages = &self.fused.stages;
        let given = stages.iter().flat_map(|fold| result_types(&fold.finish)).enumerate();
        structure(out, "Given", given.map(|(k, ty)| format!("{} m{k}", self.code.types.name(ty))).collect());
        if stages.is_empty() {
            return;
        }
        let totals = Type::tuple(&stages.iter().flat_map(|fold| result_types(&fold.combine)).collect::<Vec<_>>());
        emit!(*out, "typedef {} Totals;\n", self.code.types.name(totals));
        let (mut first, mut commutes, mut has_word) = (0, String::new(), String::new());
        for (stage, fold) in stages.iter().enumerate() {
            let own = first..first + fold.combine.results.len();
            let members = |of: &str| own.clone().map(|k| format!("{of}.m{k}")).collect::<Vec<_>>();
            let to = |k| format!("out->m{}", own.start + k);
            let lift = format!("lift{stage}(SCOPE, Totals *out, Inputs *in, int lane, const Given *given)");
            let carried = self.fused.carried.iter().zip(self.inputs.len()..).filter(|((_, from), _)| *from == stage);
            let places: Vec<String> =
                (0..own.len()).map(to).chain(carried.map(|(_, k)| format!("in->m{k}.lane[lane]"))).collect();
            self.elementwise(out, &lift, &fold.lift, |k| places[k].clone());
            let combine = format!("combine{stage}(SCOPE, Totals *out, Totals left, Totals right)");
            self.define(out, &combine, &fold.combine, &[members("left"), members("right")].concat(), to);
            self.define(
                out,
                &format!("finish{stage}(SCOPE, Given *out, Totals total)"),
                &fold.finish,
                &members("total"),
                to,
            );

            commutes += &format!("(stage) == {stage} ? {} : ", u8::from(fold.commutes()));
            has_word += &format!("(stage) == {stage} ? {} : ", words_of(totals, own.clone()));
            first = own.end;
        }
        emit!(*out, "#define COMMUTES(stage) ({commutes}0)\n#define HAS_WORD(stage, k) ({has_word}0)");
        let each = |text: &dyn Fn(usize) -> String| (0..stages.len()).map(text).collect::<Vec<_>>().join(" ");
        emit!(*out, "#define EACH_STAGE(call) {}", each(&|k| format!("call({k});")));
        let call = each(&|k| format!("if ((stage) == {k}) name##{k} arguments;"));
        emit!(*out, "#define IN_STAGE(stage, name, arguments) {call}\n");
    }
}
