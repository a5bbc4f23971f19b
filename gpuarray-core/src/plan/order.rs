//! The order of a plan's steps.

use super::group::Group;
use super::schedule::Home;

/// Depth first, so that each temporary is made just before it is needed and can be freed soon after. Of a group's inputs,
/// those at the end of the longest chain come first. The first group that was made comes last.
pub(super) fn in_run_order(groups: Vec<Group>, homes: &[Option<Home>]) -> Vec<Group> {
    let mut is_read = vec![false; groups.len()];
    let writers = |&entry: &usize| homes[entry].as_ref().expect("what is read is stored").writers.clone();
    let mut is_counted = vec![false; homes.len()];
    for entry in groups.iter().flat_map(|group| &group.reads) {
        if !std::mem::replace(&mut is_counted[*entry], true) {
            is_read[writers(entry)].fill(true);
        }
    }

    enum Visit {
        Entry(usize),
        Group(usize),
        Run(usize),
    }
    let mut stack: Vec<Visit> = (0..groups.len()).filter(|&group| !is_read[group]).map(Visit::Group).collect();
    let (mut waiting, mut ordered): (Vec<_>, _) = (groups.into_iter().map(Some).collect(), Vec::new());
    while let Some(visit) = stack.pop() {
        match visit {
            Visit::Entry(entry) if std::mem::take(&mut is_counted[entry]) => {
                stack.extend(writers(&entry).rev().map(Visit::Group))
            }
            Visit::Entry(_) => {}
            Visit::Group(number) => {
                let Some(group) = &waiting[number] else { continue };
                stack.push(Visit::Run(number));
                // They were found from the last entry to the first.
                stack.extend(group.reads.iter().copied().map(Visit::Entry));
            }
            Visit::Run(number) => ordered.extend(waiting[number].take()),
        }
    }
    ordered
}
