//! Shares work between the calling thread and rayon's.
//!
//! The caller works too, and waits only for what others have begun. So waking a thread never delays a small statement. A helper
//! stays for a moment after each job, since in a loop of statements the next comes sooner than a thread wakes.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use gpuarray_core::__backend::{Process, is_forked_child, is_waited_for, lock};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// How long a thread works alone before it asks for help with work that may be short.
const ALONE: Duration = Duration::from_micros(30);
/// A thread takes twice as many items each time, until they last this long.
const BATCH: Duration = Duration::from_micros(20);
/// How long a thread waits for another without sleeping.
const PATIENCE: Duration = Duration::from_micros(100);
/// How long a helper may keep its thread from the program's other jobs.
const LONGEST_STAY: Duration = Duration::from_millis(5);

type Task<'a> = &'a (dyn Fn() + Sync);

/// Where one thread offers its work.
#[derive(Default)]
struct Board {
    /// A helper holds the lock for as long as it runs the task.
    task: RwLock<Option<Task<'static>>>,
    posted: AtomicUsize,
    /// Those that have been asked, and have not yet left.
    helpers: AtomicUsize,
}

struct Crew {
    board: Arc<Board>,
    process: Process,
    /// When its last job ended, and how long jobs have followed each other closely until then.
    streak: (Instant, Duration),
}

thread_local! {
    /// Those that are not in use. Work may share out work of its own.
    static CREWS: RefCell<Vec<Crew>> = const { RefCell::new(Vec::new()) };
}

impl Board {
    fn invite(self: &Arc<Board>) {
        let pool = spare_pool();
        let wanted = pool.map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads) - 1;
        for _ in self.helpers.load(Relaxed)..wanted {
            self.helpers.fetch_add(1, Relaxed);
            let board = self.clone();
            match pool {
                Some(pool) => pool.spawn(move || board.help()),
                None => rayon::spawn(move || board.help()),
            }
        }
    }

    fn help(&self) {
        let (came, mut seen) = (Instant::now(), 0);
        while came.elapsed() < LONGEST_STAY && spin_until(|| self.posted.load(Relaxed) != seen) {
            seen = self.posted.load(Relaxed);
            if let Ok(Some(task)) = self.task.try_read().as_deref() {
                task();
            }
        }
        self.helpers.fetch_sub(1, Relaxed);
    }

    /// Returns once no helper is running the task that was there.
    fn replace(&self, task: Option<Task<'static>>) {
        if !spin_until(|| self.task.try_write().map(|mut place| *place = task).is_ok()) {
            *self.task.write().unwrap_or_else(PoisonError::into_inner) = task;
        }
    }
}

/// Gives false if patience runs out.
fn spin_until(mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        for _ in 0..64 {
            if is_done() {
                return true;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}

enum Failure<E> {
    Error(E),
    Panic(Box<dyn Any + Send>),
}

/// Applies `work` to ranges that make up `0..count`, with a state from `start` for each thread. Gives the first range's error.
///
/// Each range starts at a multiple of `least`, and so many items are worth a thread.
pub fn share<S, E: Send>(
    items: (usize, usize),
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, Range<usize>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    share_when(true, items, start, work)
}

/// What is known of a kernel with loops, one of whose items may take any time.
#[derive(Default)]
pub struct Pace {
    was_quick: AtomicBool,
}

impl Pace {
    /// As [`share`], but if the last launch was over too soon for help, this one starts alone.
    pub fn share<S, E: Send>(
        &self,
        items: (usize, usize),
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, Range<usize>) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let began = Instant::now();
        let outcome = share_when(!self.was_quick.load(Relaxed), items, start, work);
        self.was_quick.store(began.elapsed() < 2 * ALONE, Relaxed);
        outcome
    }
}

fn share_when<S, E: Send>(
    is_long: bool,
    (count, least): (usize, usize),
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, Range<usize>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    if count <= least {
        return work(&mut start(), 0..count);
    }
    let (next, failure) = (AtomicUsize::new(0), Mutex::new(None::<(usize, Failure<E>)>));
    // Items may differ in cost, so no thread takes much of the whole at once.
    let most = (count / least / 256).max(1) * least;
    let take_all = |between: &dyn Fn(Instant)| {
        let (mut state, mut batch, mut before) = (None, least, Instant::now());
        while let first = next.fetch_add(batch, Relaxed)
            && first < count
        {
            let run =
                || work(state.get_or_insert_with(&start), first..count.min(first + batch)).map_err(Failure::Error);
            if let Err(why) = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|it| Err(Failure::Panic(it))) {
                next.store(count, Relaxed);
                let mut earliest = lock(&failure);
                if earliest.as_ref().is_none_or(|earlier| first < earlier.0) {
                    *earliest = Some((first, why));
                }
                return;
            }
            let now = Instant::now();
            (batch, before) = (if now - before < BATCH { most.min(2 * batch) } else { batch }, now);
            if next.load(Relaxed) < count {
                between(now);
            }
        }
    };
    with_help(is_long, &take_all);
    match failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        None => Ok(()),
        Some((_, Failure::Error(error))) => Err(error),
        Some((_, Failure::Panic(payload))) => panic::resume_unwind(payload),
    }
}

/// A thread's part of a job. It tells the time now and then while there is more to do.
type Part<'a> = &'a (dyn Fn(&dyn Fn(Instant)) + Sync);

fn with_help(is_long: bool, part: Part) {
    /// Takes the task off the board before what it borrows is gone.
    struct Posted<'a>(&'a Board);
    impl Drop for Posted<'_> {
        fn drop(&mut self) {
            self.0.replace(None)
        }
    }
    let began = Instant::now();
    let kept =
        CREWS.try_with(|crews| crews.borrow_mut().pop()).ok().flatten().filter(|crew| !crew.process.has_forked());
    let Crew { board, process, streak: (ended, busy) } = kept.unwrap_or_else(|| Crew {
        board: Arc::default(),
        process: Process::current(),
        streak: (began, Duration::ZERO),
    });
    let busy = if began - ended < PATIENCE { busy } else { Duration::ZERO };
    let (task, posted) = (|| part(&|_| ()), Posted(&board));
    // SAFETY: it is taken off the board, and no helper is running it, before this function ends.
    board.replace(Some(unsafe { std::mem::transmute::<Task, Task<'static>>(&task) }));
    board.posted.fetch_add(1, Relaxed);
    if is_long || busy > ALONE {
        board.invite();
    }
    part(&|now| {
        if busy + (now - began) > ALONE {
            board.invite()
        }
    });
    drop(posted);
    let ended = Instant::now();
    let _ = CREWS
        .try_with(|crews| crews.borrow_mut().push(Crew { board, process, streak: (ended, busy + (ended - began)) }));
}

/// `work` of each item, in order. Each is worth a thread.
pub fn map_each<T: Send, S, R: Send, E: Send>(
    items: impl IntoIterator<Item = T>,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let places: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    share((places.len(), 1), start, |state, range| {
        for place in &places[range] {
            let (item, result) = &mut *lock(place);
            *result = Some(work(state, item.take().expect("each is taken once"))?);
        }
        Ok(())
    })?;
    Ok(places.iter().map(|place| lock(place).1.take().expect("each was done")).collect())
}

/// The pool to use if the program's own will not do. All its threads may be waiting for this work, and a forked child has none.
fn spare_pool() -> Option<&'static ThreadPool> {
    static POOL: Mutex<Option<(Process, &'static ThreadPool)>> = Mutex::new(None);
    if !(is_waited_for() || is_forked_child()) {
        return None;
    }
    let mut known = lock(&POOL);
    if known.is_none_or(|(process, _)| process.has_forked()) {
        let built = ThreadPoolBuilder::new().build().ok();
        *known = built.map(|pool| (Process::current(), &*Box::leak(Box::new(pool))));
    }
    known.map(|(_, pool)| pool)
}

/// Runs a library's work, which uses rayon itself.
pub fn in_pool<R: Send>(all: impl FnOnce() -> R + Send) -> R {
    match spare_pool() {
        // A worker of another pool would take up that pool's jobs meanwhile, and one of those may wait for this work.
        Some(pool) if rayon::current_thread_index().is_some() => thread::scope(|scope| {
            scope.spawn(|| pool.install(all)).join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        }),
        Some(pool) => pool.install(all),
        None => all(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Long enough that other threads join in.
    fn dawdle() {
        thread::sleep(Duration::from_micros(50))
    }

    #[test]
    fn each_item_is_done_once_even_if_the_work_shares_out_its_own() {
        let visits: Vec<_> = (0..1000).map(|_| AtomicUsize::new(0)).collect();
        let inner = |first: usize| {
            share((10, 1), dawdle, |(), items| {
                items.for_each(|k| _ = visits[first + k].fetch_add(1, Relaxed));
                Ok::<_, ()>(())
            })
        };
        assert_eq!(share((100, 3), dawdle, |(), mut items| items.try_for_each(|k| inner(10 * k))), Ok(()));
        assert!(visits.iter().all(|count| count.load(Relaxed) == 1));
    }

    #[test]
    fn the_earliest_error_is_the_one_given() {
        let work = |(): &mut (), mut items: Range<usize>| {
            dawdle();
            items.find(|&k| k >= 40).map_or(Ok(()), Err)
        };
        (0..20).for_each(|_| assert_eq!(share((100, 1), || (), work), Err(40)));
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        let work = |(): &mut (), item: usize| {
            dawdle();
            if item == 50 { panic!("at 50") } else { Ok::<_, ()>(()) }
        };
        let payload = panic::catch_unwind(|| map_each(0..100, || (), work)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"at 50"));
    }

    #[test]
    fn work_ends_while_every_thread_of_the_pool_is_blocked() {
        let (pool, all_there) = (ThreadPoolBuilder::new().num_threads(2).build().unwrap(), std::sync::Barrier::new(2));
        let totals = pool.broadcast(|context| {
            let done = (context.index() == 0).then(|| map_each(0..100, dawdle, |(), k| Ok::<_, ()>(k)).unwrap().len());
            all_there.wait();
            done
        });
        assert_eq!(totals, [Some(100), None]);
    }
}
