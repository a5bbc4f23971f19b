//! Runs a loop: round by round, and where the backend can capture its launches, many rounds to a call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fault::{Status, bounded, pending_marks};
use super::hazards::Access;
use super::launch::Buffers;
use super::recording::is_recording;
use super::{Device, Handle, Launch, Prepared, Queue, Workspace};
use crate::element::Word;
use crate::error::Caller;
use crate::step::{Action, RECORD, Repeat, Routine, Step, Work};
use crate::{Error, Few, Result};

/// The steps in a captured graph. Capturing one takes several times as long as starting a replay, so a loop's graph has
/// half the square root of its steps, within these limits.
const LEAST_CAPTURED: usize = 16;
const MAX_CAPTURED: usize = 512;
/// The fewest replays that pay for a capture.
const LEAST_REPLAYS: usize = 3;
/// How long the device works between two looks at whether a loop has stopped. A look leaves it idle for some 15 us, and half
/// of the last turn is wasted.
const TURN: Duration = Duration::from_micros(600);

/// A loop with the numbers of its steps among those that were prepared.
struct Listed<'a> {
    repeat: &'a Repeat,
    arguments: Vec<Word>,
    before: Vec<Item<'a>>,
    body: Vec<Item<'a>>,
    steps_each_round: usize,
}

enum Item<'a> {
    Step(usize, &'a Action),
    Repeat(Listed<'a>, &'a [usize]),
}

impl<'a> Listed<'a> {
    fn new(repeat: &'a Repeat, tag: u32, add: &mut impl FnMut(&Action, &Step) -> usize) -> Listed<'a> {
        let [before, body] = [&repeat.before, &repeat.body].map(|actions| {
            let item = |action: &'a Action| match &action.work {
                Work::Step(step, _) => Item::Step(add(action, step), action),
                Work::Repeat(inner, buffers) => Item::Repeat(Listed::new(inner, tag, add), buffers),
            };
            actions.iter().map(item).collect::<Vec<_>>()
        });
        let steps = |item: &Item| match item {
            Item::Step(..) => 1,
            Item::Repeat(inner, _) => {
                inner.steps_each_round.saturating_mul(inner.repeat.rounds).saturating_add(inner.before.len())
            }
        };
        let (steps_each_round, mut arguments) =
            (body.iter().map(steps).fold(0, usize::saturating_add), repeat.arguments.clone());
        arguments[0] = u64::from(tag).to_le_bytes();
        Listed { repeat, arguments, before, body, steps_each_round }
    }
}

/// Rounds that the backend has captured.
struct Graph {
    handle: Handle,
    rounds: usize,
    launches: u64,
}

#[derive(Clone, Copy)]
struct Replay<'a> {
    device: &'a Device,
    queue: &'static Queue,
    steps: &'a [Step],
    prepared: &'a [Prepared],
    status: &'a Status,
    workspace: &'a Workspace,
    /// Whether the record may come to hold a fault.
    is_fallible: bool,
    may_capture: bool,
    is_capturing: bool,
}

/// A library's factorisation may wait for the device, which a graph cannot do.
fn may_wait(step: &Step) -> bool {
    matches!(step, Step::Library { routine, .. } if matches!(**routine, Routine::Factor(_)))
}

fn permute(buffers: &mut Buffers, sources: &[usize]) {
    if sources.iter().copied().ne(0..sources.len()) {
        let moved: Few<_, 16> = sources.iter().map(|&source| buffers[source].take()).collect();
        buffers.iter_mut().zip(moved).for_each(|(buffer, memory)| *buffer = memory);
    }
}

impl Replay<'_> {
    fn items(&self, items: &[Item], arguments: &[Word], buffers: &Buffers) -> Result<()> {
        items.iter().try_for_each(|item| match item {
            Item::Step(number, action) => self.step(*number, action, arguments, buffers),
            Item::Repeat(inner, numbers) => {
                self.all_rounds(inner, &mut numbers.iter().map(|&number| buffers[number].clone()).collect::<Vec<_>>())
            }
        })
    }

    fn step(&self, number: usize, action: &Action, mut arguments: &[Word], buffers: &Buffers) -> Result<()> {
        let Replay { device, queue, status, .. } = *self;
        let (step, Prepared { handle, summary, .. }) = (&self.steps[number], &self.prepared[number]);
        if let Work::Step(_, Some(own)) = &action.work {
            arguments = &arguments[own.clone()];
        }
        // A kernel from source text checks nothing, so it is never given what a failed step has left.
        if self.is_fallible && matches!(step, Step::Source(_)) && status.fault()?.is_some() {
            return Ok(());
        }
        let record = |is_wanted: bool| is_wanted.then_some((&*status.record, status.tag));
        let (status, workspace) = (record(summary.may_fault), Some(self.workspace));
        let earlier = record(self.is_fallible && summary.has_loops && matches!(step, Step::Kernel(_)));
        let launch = Launch { device, queue, step, prepared: handle, buffers, arguments, status, earlier, workspace };
        match self.is_capturing {
            true => device.0.backend.run(&launch),
            false => device.profiling_step(&launch, Some(action.at), || {
                device.needing_memory(|| 0, |backend| backend.run(&launch))
            }),
        }
    }

    /// Runs some rounds. If there is a graph, the buffers are where they were when it was captured.
    fn rounds(&self, listed: &Listed, buffers: &mut Buffers, mut count: usize, graph: Option<&Graph>) -> Result<()> {
        while let Some(graph) = graph.filter(|graph| count >= graph.rounds) {
            self.device.needing_memory(|| 0, |backend| backend.replay(self.queue, &graph.handle))?;
            self.device.adjust_launches(graph.launches as i64);
            count -= graph.rounds;
        }
        for _ in 0..if listed.body.is_empty() { 0 } else { count } {
            self.items(&listed.body, &listed.arguments, buffers)?;
            permute(buffers, &listed.repeat.next);
        }
        Ok(())
    }

    /// A graph that suits about `rounds` more rounds, if one would pay. The first has run, and filled the workspace.
    fn capture(&self, listed: &Listed, buffers: &Buffers, rounds: usize) -> Result<Option<Graph>> {
        let steps = listed.steps_each_round.max(1);
        let period = listed
            .repeat
            .period(MAX_CAPTURED / steps)
            .filter(|_| self.may_capture && !self.is_capturing && !listed.body.is_empty());
        let wanted = (rounds.saturating_mul(steps).isqrt() / 2).clamp(LEAST_CAPTURED, MAX_CAPTURED).div_ceil(steps);
        let Some(count) =
            period.map(|period| wanted.next_multiple_of(period)).filter(|count| rounds >= LEAST_REPLAYS * count)
        else {
            return Ok(None);
        };
        let capturing = Replay { is_capturing: true, ..*self };
        let work = || capturing.rounds(listed, &mut buffers.to_vec(), count, None);
        let capture = || self.device.call(|backend| backend.capture(self.queue, &work));
        let (captured, launches) = self.device.counting_launches(capture);
        self.device.adjust_launches(-(launches as i64));
        Ok(captured?.map(|handle| Graph { handle, rounds: count, launches }))
    }

    fn all_rounds(&self, listed: &Listed, buffers: &mut Buffers) -> Result<()> {
        self.items(&listed.before, &listed.arguments, buffers)?;
        self.rounds(listed, buffers, 1, None)?;
        let rest = listed.repeat.rounds - 1;
        let graph = self.capture(listed, buffers, rest)?;
        self.rounds(listed, buffers, rest, graph.as_ref())
    }

    /// Runs rounds in turns, until the record says that one has stopped the loop. Gives the rounds that counted.
    fn until_stopped(&self, listed: &Listed, buffers: &mut Buffers, at: Caller) -> Result<usize> {
        /// The rounds that a loop is expected to take in all, for each that it has taken so far.
        const PROMISE: usize = 16;
        self.items(&listed.before, &listed.arguments, buffers)?;
        let (repeat, mut done, mut turn, mut graph) = (listed.repeat, 0, 1, None::<Graph>);
        while done < repeat.rounds {
            let (start, count) = (Instant::now(), turn.min(repeat.rounds - done));
            self.rounds(listed, buffers, count, graph.as_ref())?;
            done += count;
            if let Some(round) = self.status.last_round(at)? {
                return Ok(round.min(done - 1) + 1);
            }
            if repeat.may_overrun {
                let in_time = TURN.as_nanos() * count as u128 / start.elapsed().as_nanos().max(1);
                turn = (in_time as usize).clamp(1, done);
                if graph.is_none()
                    && done >= 8
                    && done.saturating_mul(listed.steps_each_round) >= 2 * LEAST_CAPTURED
                    && turn > 1
                {
                    graph = self.capture(listed, buffers, (done * PROMISE).min(repeat.rounds - done))?;
                }
                turn = turn.next_multiple_of(graph.as_ref().map_or(1, |graph| graph.rounds));
            }
        }
        Ok(done)
    }
}

impl Device {
    /// Submits a loop, and leaves each buffer with the memory that it has after the last round. Gives the number of rounds, and
    /// any error that came once it had begun.
    ///
    /// All that it writes is marked with its fault and with those of its inputs. A loop that may stop is waited for.
    pub(crate) fn repeat(
        &self,
        repeat: &Arc<Repeat>,
        buffers: &mut Buffers,
        at: Caller,
    ) -> Result<(usize, Result<()>)> {
        if is_recording() {
            self.record_repeat(repeat, buffers, at)?;
            permute(buffers, &repeat.after(repeat.rounds));
            return Ok((repeat.rounds, Ok(())));
        }
        let given = || buffers.iter().zip(&repeat.roles).filter_map(|(buffer, role)| Some((buffer.as_deref()?, role)));
        let inherited = bounded(self, pending_marks(given().filter(|(_, role)| role.is_input).map(|(it, _)| it)))?;
        let status = if inherited.is_empty() { Status::new(self)? } else { Status::merge(self, &inherited)? };
        let may_fault = repeat.may_fault();
        let is_fallible = may_fault || !inherited.is_empty();

        let (mut steps, mut lines) = (Vec::new(), Vec::new());
        let listed = Listed::new(repeat, status.tag, &mut |action, step| {
            // A loop in a closure that is fed what a failed or a stopped round has left might never end.
            let is_guarded = step.summary().has_loops && is_fallible
                || repeat.may_overrun && step.can_be_skipped() && !action.writes().contains(&RECORD);
            steps.push(if is_guarded { step.guarded() } else { step.clone() });
            lines.push(Some(action.at));
            steps.len() - 1
        });
        let (prepared, workspace, queue) = (self.prepare(&steps, &lines)?, Workspace::default(), self.queue());
        let replay = Replay {
            device: self,
            queue,
            steps: &steps,
            prepared: &prepared,
            status: &status,
            workspace: &workspace,
            is_fallible,
            may_capture: !(self.is_profiled()
                || steps.iter().any(may_wait)
                || is_fallible && steps.iter().any(|step| matches!(step, Step::Source(_)))),
            is_capturing: false,
        };

        let access = |is_written| if is_written { Access::Write } else { Access::Read };
        let touched = given().map(|(it, role)| (it, access(role.is_written))).chain([(&*status.record, Access::Write)]);
        let touched: Vec<_> = touched.collect();
        touched.iter().try_for_each(|&(buffer, access)| self.wait_for_hazards(queue, buffer, access))?;
        let mut moving = buffers.to_vec();
        moving[RECORD] = Some(status.record.clone());
        let outcome = match repeat.may_stop {
            true => replay.until_stopped(&listed, &mut moving, at),
            false => replay.all_rounds(&listed, &mut moving).map(|()| repeat.rounds),
        };
        let scratch = workspace.storages();
        for (buffer, access) in touched.into_iter().chain(scratch.iter().map(|it| (&**it, Access::Write))) {
            buffer.block().note(queue, access, queue.period());
        }

        let checked = inherited.iter().chain([&status]).filter(|_| repeat.may_stop && is_fallible);
        let fault = checked.map(|mark| mark.check()).find_map(Result::err);
        let own = match &outcome {
            Err(Error::DeviceLost { .. }) => None,
            Err(_) => Some(status.cut_short(at)?),
            Ok(_) => Some(&status).filter(|_| if repeat.may_stop { fault.is_some() } else { may_fault }),
        };
        given().filter(|(_, role)| role.is_written).for_each(|(it, _)| it.marks.set(inherited.iter().chain(own)));
        let done = *outcome.as_ref().unwrap_or(&0);
        permute(buffers, &repeat.after(done));
        Ok((done, fault.map_or(outcome.map(drop), Err)))
    }
}
