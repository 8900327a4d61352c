//! Single behaviours of the executor.

use std::collections::BTreeSet;

use tokio::sync::Notify;

use super::*;
use crate::engine::{Through, What};
use crate::error::Error;

fn quiet() -> Arc<Events> {
    Arc::default()
}

fn chained(id: &str, needs: &[usize], when: When) -> Step {
    Step { chain: Some("roll".to_owned()), when, ..step(id, needs) }
}

fn fail_if(failing: bool) -> Result<Outcome> {
    if failing { Err(Error::failed("toy")) } else { Ok(Outcome::Changed) }
}

#[test]
fn a_bad_graph_is_named() {
    let both = Step { lock: Some("roll".to_owned()), ..chained("a@h", &[], When::OnSuccess) };
    let ring = vec![step("x@h", &[1]), step("a@h", &[2]), Step { after: vec![1], ..step("b@h", &[]) }];
    for (steps, message) in [
        (ring, "the steps form a cycle: a@h waits for b@h waits for a@h"),
        (vec![step("a@h", &[0])], "the steps form a cycle: a@h waits for a@h"),
        (vec![step("a@h", &[7])], "a@h waits for an unknown step, number 7"),
        (vec![step("a@h", &[]), step("a@h", &[])], "two steps have the id a@h"),
        (vec![both], "a@h takes the lock roll, which is also a chain's name"),
    ] {
        assert_eq!(Graph::new(steps).unwrap_err().message, message);
    }
}

#[tokio::test]
async fn a_lock_released_early_lets_the_next_step_and_its_dependants_run() {
    let locked = |id| Step { lock: Some("etcd".to_owned()), ..step(id, &[]) };
    let (events, last_ran) = (quiet(), Arc::new(Notify::new()));
    let steps = vec![locked("join@a"), locked("join@b"), step("add@b", &[1])];
    let report = run(steps, events.clone(), move |index, context| {
        let last_ran = last_ran.clone();
        async move {
            context.release_lock();
            match index {
                0 => last_ran.notified().await,
                2 => last_ran.notify_one(),
                _ => {}
            }
            Ok(Outcome::Changed)
        }
    });
    assert_eq!(report.await.finished, [1, 2, 0]);
    let events = events.0.lock().unwrap();
    let waits = events.iter().filter_map(|event| match &event.what {
        What::StepStarted { waited_for: Some(wait), .. } => Some((wait.step.as_str(), wait.through)),
        _ => None,
    });
    assert_eq!(waits.collect::<Vec<_>>(), [("join@a", Through::Lock), ("join@b", Through::Edge)]);
}

#[tokio::test]
async fn a_failed_rollout_cleans_up_its_host_and_admits_no_other() {
    let host = |name: &str, first: usize| {
        [
            chained(&format!("upgrade@{name}"), &[], When::OnSuccess),
            chained(&format!("undo@{name}"), &[first], When::OnFailure),
            chained(&format!("uncordon@{name}"), &[first, first + 1], When::Always),
        ]
    };
    let steps = [host("a", 0), host("b", 3), host("c", 6)].concat();
    let report = run(steps, quiet(), |index, _| async move { fail_if(index == 3) }).await;
    assert_eq!((report.failed[0].0, report.not_run), (3, vec![6, 8]));
    assert!([0, 1, 2, 4, 5].iter().all(|step| report.finished.contains(step)));
}

#[tokio::test]
async fn a_gathering_step_passes_on_a_failure_but_not_a_skip() {
    let with = |id: &str, needs: &[usize], when| Step { when, ..step(id, needs) };
    for (failing, ran) in [(None, &[0, 1, 2, 3, 4, 6][..]), (Some(0), &[0, 2]), (Some(2), &[0, 1, 2, 5])] {
        let steps = vec![
            step("first@a", &[]),
            step("second@a", &[0]),
            step("second@b", &[]),
            with("inner@a", &[1, 2], When::Gathered),
            with("outer@a", &[3], When::Gathered),
            with("undo@a", &[4], When::OnFailure),
            step("next@a", &[4]),
        ];
        let started = Arc::new(Mutex::new(BTreeSet::new()));
        let noted = started.clone();
        let report = run(steps, quiet(), move |index, _| {
            noted.lock().unwrap().insert(index);
            async move { fail_if(Some(index) == failing) }
        });
        assert_eq!(Vec::from_iter(report.await.failed.iter().map(|(step, _)| *step)), Vec::from_iter(failing));
        assert_eq!(Vec::from_iter(started.lock().unwrap().iter().copied()), ran);
    }
}

#[tokio::test]
async fn a_chain_admits_the_lowest_rank_first() {
    let ranked = |id: &str, rank: usize| Step { rank, ..chained(id, &[], When::OnSuccess) };
    let steps = vec![ranked("drain@a", 3), ranked("drain@b", 3), ranked("update@c", 0)];
    assert_eq!(run(steps, quiet(), |_, _| async { Ok(Outcome::Changed) }).await.finished, [2, 0, 1]);
}

#[tokio::test]
async fn a_chain_closes_while_the_cause_of_a_failure_is_still_sought() {
    #[derive(Default)]
    struct Slow(Notify, Notify);

    #[async_trait]
    impl Runner for Slow {
        async fn run(&self, index: usize, context: StepContext) -> Result<Outcome> {
            (0..30).for_each(|line| context.output(&format!("line {line}")));
            match index {
                1 => self.0.notified().await,
                3 => self.1.notify_one(),
                _ => {}
            }
            fail_if(index == 0)
        }

        async fn explain(&self, _: usize, error: Error, tail: &[String]) -> Error {
            self.0.notify_one();
            self.1.notified().await;
            error.with_seen(&tail[0]).with_seen(&tail[29])
        }
    }

    let mut steps = ["x@a", "x@b", "x@c"].map(|id| chained(id, &[], When::OnSuccess)).to_vec();
    steps.push(step("y@b", &[1]));
    let (graph, limits, journal) =
        (Graph::new(steps).unwrap(), limits(9, &[("roll", 2)]), &mut Disk::default().journal());
    let report = execute(&graph, &limits, Arc::new(Slow::default()), journal, quiet(), CancellationToken::new()).await;
    assert_eq!(report.not_run, [2]);
    let seen = &report.failed[0].1.seen;
    assert_eq!((seen.len(), seen[..3].join(", ").as_str()), (11, "line 0, line 29, line 20"));
}

#[tokio::test(start_paused = true)]
async fn the_step_that_failed_first_is_listed_first_however_long_its_cause_is_sought() {
    struct Slow;

    #[async_trait]
    impl Runner for Slow {
        async fn run(&self, index: usize, _: StepContext) -> Result<Outcome> {
            tokio::time::sleep(std::time::Duration::from_millis(2 - index as u64)).await;
            fail_if(true)
        }

        async fn explain(&self, index: usize, error: Error, _: &[String]) -> Error {
            tokio::time::sleep(std::time::Duration::from_secs(index as u64)).await;
            error
        }
    }

    let (graph, journal) =
        (Graph::new(vec![step("x@a", &[]), step("x@b", &[])]).unwrap(), &mut Disk::default().journal());
    let report = execute(&graph, &limits(9, &[]), Arc::new(Slow), journal, quiet(), CancellationToken::new()).await;
    assert_eq!(Vec::from_iter(report.failed.iter().map(|(index, _)| *index)), [1, 0]);
}

#[tokio::test]
async fn a_panic_or_a_missed_deadline_fails_only_its_step() {
    let late = Step { deadline: Duration::from_millis(1), ..step("late@a", &[]) };
    let report = run(vec![late, step("bug@b", &[]), step("fine@c", &[])], quiet(), |index, context| async move {
        context.waiting("the API server");
        match index {
            0 => std::future::pending().await,
            1 => panic!("step {index}"),
            _ => Ok(Outcome::Unchanged),
        }
    });
    let mut report = report.await;
    report.failed.sort_by_key(|&(index, _)| index);
    let messages: Vec<_> = report.failed.iter().map(|(_, error)| &error.message).collect();
    assert_eq!(messages, ["timed out after 1ms, still waiting for the API server", "Keelson panicked: step 1"]);
    assert_eq!(report.finished, [2]);
}

#[tokio::test]
async fn a_graph_that_cannot_go_on_is_an_error() {
    let steps = [("x@a", &[][..]), ("x@b", &[]), ("y@a", &[1])].map(|(id, needs)| chained(id, needs, When::OnSuccess));
    let report = run(steps.to_vec(), quiet(), |_, _| async { Ok(Outcome::Changed) }).await;
    let seen = ["x@b waits for the chain roll", "a holds the chain roll, and y@a waits for x@b"];
    assert_eq!(report.halted.unwrap().seen, seen);
    assert_eq!(report.not_run, [1, 2]);
}

#[tokio::test]
async fn after_a_stop_or_a_failed_write_running_steps_end_and_none_starts() {
    for disk_fills in [false, true] {
        let (stop, disk) = (CancellationToken::new(), Disk::default());
        disk.0.lock().unwrap().breaks_at = disk_fills.then_some((1, 0.5));
        let interrupt = if disk_fills { CancellationToken::new() } else { stop.clone() };
        let toy = Toy(move |index: usize, _| {
            interrupt.cancel();
            async move {
                pass(index * 10).await;
                Ok(Outcome::Changed)
            }
        });
        let steps = vec![step("a@h", &[]), step("b@h", &[]), Step { when: When::Always, ..step("c@h", &[0]) }];
        let graph = Graph::new(steps).unwrap();
        let report = execute(&graph, &limits(1, &[]), Arc::new(toy), &mut disk.journal(), quiet(), stop).await;
        assert_eq!((report.finished, report.not_run), (vec![0, 1], vec![2]));
        assert_eq!(report.halted.is_some_and(|error| error.message.contains("cannot write the journal")), disk_fills);
    }
}
