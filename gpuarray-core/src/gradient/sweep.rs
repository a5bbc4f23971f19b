//! Applies the rules to a graph, from its parameters to its result or back.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::nodes::Deriving;
use super::rules::{Flow, Rule};
use crate::error::place;
use crate::graph::Node;
use crate::graph::tape::{Keeping, Tape, address};
use crate::{Error, Result};

/// A node that depends on a parameter.
struct Entry<'a> {
    node: Arc<Node>,
    /// `None` for a parameter.
    rule: Option<Rule<'a>>,
    /// The entry of each of the rule's inputs that has one.
    inputs: Vec<Option<usize>>,
}

pub struct Sweep<'a> {
    /// The parameters, and then each other entry after its inputs.
    entries: Vec<Entry<'a>>,
    parameters: usize,
    result: (&'a Arc<Node>, Option<usize>),
    site: Deriving<'a>,
    _keeping: Keeping,
}

impl<'a> Sweep<'a> {
    pub fn new(tape: &Tape, parameters: &[Arc<Node>], result: &'a Arc<Node>, site: Deriving<'a>) -> Sweep<'a> {
        let parameter = |node: &Arc<Node>| Entry { node: node.clone(), rule: None, inputs: Vec::new() };
        let mut entries: Vec<Entry> = parameters.iter().map(parameter).collect();
        // A node that has been met is held, so that no other takes its address.
        let mut met: FxHashMap<usize, (Arc<Node>, Option<usize>)> = (0..)
            .zip(parameters)
            .map(|(k, node)| (address(node), (node.clone(), (node.shape.count() > 0).then_some(k))))
            .collect();
        let entry_of = |met: &FxHashMap<_, (_, _)>, node: &Arc<Node>| met.get(&address(node)).and_then(|known| known.1);
        let mut waiting = vec![(result.clone(), None::<Rule>)];
        while let Some((node, rule)) = waiting.pop() {
            if let Some(rule) = rule {
                let inputs = Vec::from_iter(rule.inputs.iter().map(|input| entry_of(&met, input)));
                let entry = inputs.iter().any(Option::is_some).then_some(entries.len());
                met.insert(address(&node), (node.clone(), entry));
                entries.extend(entry.map(|_| Entry { node, rule: Some(rule), inputs }));
            } else if tape.may_track(&node) && !met.contains_key(&address(&node)) {
                let rule = Rule::of(&node, site);
                let inputs = Vec::from_iter(rule.inputs.iter().map(|input| (input.clone(), None)));
                waiting.push((node, Some(rule)));
                waiting.extend(inputs);
            }
        }
        let result = (result, entry_of(&met, result));
        Sweep { entries, parameters: parameters.len(), result, site, _keeping: Keeping::begin() }
    }

    /// The result's tangent.
    pub fn forward(&self, tangents: &[Arc<Node>]) -> Result<Arc<Node>> {
        let mut flows = Vec::from_iter(tangents.iter().map(|node| Some(Flow { node: node.clone(), is_masked: false })));
        for Entry { rule, inputs, .. } in &self.entries[self.parameters..] {
            let given = Vec::from_iter(inputs.iter().map(|input| flows[(*input)?].clone()));
            let rule = rule.as_ref().filter(|_| given.iter().any(Option::is_some));
            flows.push(rule.map_or(Ok(None), |rule| (rule.forward)(&given))?);
        }
        Ok(or_zeros(self.result.1.and_then(|entry| flows[entry].take()), self.result.0))
    }

    /// The cotangent of each parameter.
    pub fn reverse(&self, cotangent: &Arc<Node>) -> Result<Vec<Arc<Node>>> {
        let ((result, last), mut flows) = (self.result, vec![None::<Flow>; self.entries.len()]);
        cotangent.check()?;
        if !cotangent.shape.fits(&result.shape) {
            let what = format!("{:?} for a value of {:?} ({})", cotangent.shape, result.shape, place(self.site.at));
            return Err(Error::shape(format!("cannot take a cotangent of shape {what}: it must broadcast to that")));
        }
        if let Some(last) = last {
            flows[last] = Some(Flow { node: self.site.filled(cotangent, result.shape)?, is_masked: false });
        }
        for (k, Entry { rule, inputs, .. }) in self.entries.iter().enumerate().skip(self.parameters).rev() {
            let Some((rule, flow)) = rule.as_ref().zip(flows[k].take()) else { continue };
            let found = (rule.reverse)(&flow, &Vec::from_iter(inputs.iter().map(Option::is_some)))?;
            for (input, more) in inputs.iter().zip(found).filter_map(|(input, more)| input.zip(more)) {
                flows[input] = Some(more.plus(flows[input].take(), self.site)?);
            }
        }
        Ok(flows
            .into_iter()
            .zip(&self.entries[..self.parameters])
            .map(|(flow, entry)| or_zeros(flow, &entry.node))
            .collect())
    }
}

fn or_zeros(flow: Option<Flow>, of: &Node) -> Arc<Node> {
    flow.map_or_else(|| Node::zeros(of.shape, of.ty), |flow| flow.node)
}
