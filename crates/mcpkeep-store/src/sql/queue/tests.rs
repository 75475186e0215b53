use futures_util::future::join_all;
use mcpkeep_core::Code;
use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

type Groups = Arc<Mutex<Vec<String>>>;

/// Each group takes a second. A job is a letter, which is also its tenant and its answer.
fn queue(max_wait: Duration) -> (Arc<Queue<char, char>>, Groups) {
    let limits = Limits {
        workers: 1,
        group_weight: 4,
        max_wait,
        busy: Error::new(Code::StoreUnavailable, "busy"),
    };
    let groups = Groups::default();
    let seen = groups.clone();
    let queue = Queue::new(limits, move |jobs: Vec<char>, _| {
        seen.lock().unwrap().push(jobs.iter().collect());
        Box::pin(async move {
            sleep(SECOND).await;
            Ok(jobs)
        })
    });
    (queue, groups)
}

/// A capital letter is heavier than a group.
async fn submit_all(queue: &Arc<Queue<char, char>>, jobs: &str) -> String {
    let submit = async |job: char| {
        let weight = if job.is_uppercase() { 9 } else { 1 };
        let answer = queue.submit(&job.to_string(), weight, job).await;
        answer.unwrap_or('!')
    };
    String::from_iter(join_all(jobs.chars().map(submit)).await)
}

#[tokio::test(start_paused = true)]
async fn tenants_take_turns_in_groups_and_a_heavy_job_runs_alone() {
    let (queue, groups) = queue(60 * SECOND);
    assert_eq!(submit_all(&queue, "aaaaaabbXc").await, "aaaaaabbXc");
    assert_eq!(*groups.lock().unwrap(), ["ab", "X", "caba", "aaa"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_waits_too_long_is_refused_and_never_runs() {
    let (queue, groups) = queue(SECOND * 3 / 2);
    assert_eq!(submit_all(&queue, "XYZ").await, "XY!");
    assert_eq!(submit_all(&queue, "Z").await, "Z");
    assert_eq!(*groups.lock().unwrap(), ["X", "Y", "Z"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_cancelled_while_it_waits_never_runs() {
    let (queue, groups) = queue(60 * SECOND);
    timeout(SECOND / 2, submit_all(&queue, "Xa"))
        .await
        .unwrap_err();
    assert_eq!(submit_all(&queue, "b").await, "b");
    assert_eq!(*groups.lock().unwrap(), ["X", "b"]);
}
