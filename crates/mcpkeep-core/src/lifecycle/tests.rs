use proptest::prelude::*;

use super::*;
use crate::{Code, Link, State};

const REVISION: &str = "2025-11-25";

/// A machine on virtual time, which remembers the last run that it started.
struct Driver {
    machine: Lifecycle,
    now: Timestamp,
    run: Run,
}

impl Driver {
    fn idle() -> Self {
        let now = Timestamp::UNIX_EPOCH;
        Self {
            machine: Lifecycle::new(
                Facts {
                    enabled: true,
                    ..Facts::default()
                },
                now,
            ),
            now,
            run: Run(0),
        }
    }

    fn connecting() -> Self {
        let mut driver = Self::idle();
        driver.step(Event::Demanded(Demand::Keep));
        driver
    }

    fn ready() -> Self {
        let mut driver = Self::connecting();
        driver.succeed();
        driver
    }

    fn after_failing(code: Code) -> Self {
        let mut driver = Self::connecting();
        driver.fail(code);
        driver
    }

    fn step(&mut self, event: Event) -> Option<Effect> {
        let effect = self.machine.step(event, self.now, 1024);
        if let Some(Effect::Connect { run, .. }) = effect {
            self.run = run;
        }
        effect
    }

    fn change(&mut self, edit: impl FnOnce(&mut Facts)) -> Option<Effect> {
        let mut facts = self.machine.facts.clone();
        edit(&mut facts);
        self.step(Event::Observed(facts))
    }

    fn succeed(&mut self) -> Option<Effect> {
        self.step(Event::Connected(self.run, REVISION))
    }

    fn fail(&mut self, code: Code) -> Option<Effect> {
        self.step(Event::Failed(self.run, Error::new(code, "it broke")))
    }

    /// Lets the backoff pass, and says how long it was.
    fn wait_out_backoff(&mut self) -> Duration {
        let due = self.machine.deadline().unwrap();
        let waited = until(self.now, due);
        self.now = due;
        assert!(connects(self.step(Event::Tick)));
        waited
    }

    fn state(&self) -> &'static str {
        self.machine.state(SignInProgress::None).0.as_str()
    }
}

fn connects(effect: Option<Effect>) -> bool {
    matches!(effect, Some(Effect::Connect { .. }))
}

fn makes_link(effect: Option<Effect>) -> bool {
    matches!(
        effect,
        Some(Effect::Connect {
            make_link: true,
            ..
        })
    )
}

fn need(binding: bool) -> Option<Need> {
    Some(Need {
        error: Error::new(Code::SignInRequired, "sign in"),
        since: Timestamp::UNIX_EPOCH,
        binding,
    })
}

#[test]
fn a_server_that_nobody_here_uses_never_connects() {
    let mut driver = Driver::idle();
    assert!(!connects(driver.change(|facts| facts.attempt += 1)));
    assert!(!connects(driver.change(|facts| facts.identity.push('x'))));
    assert_eq!(driver.state(), "idle");
}

#[test]
fn truthful_status_a_restored_server_that_awaits_sign_in_shows_its_link() {
    let facts = Facts {
        enabled: true,
        need: need(false),
        ..Facts::default()
    };
    let mut driver = Driver {
        machine: Lifecycle::new(facts, Timestamp::UNIX_EPOCH),
        ..Driver::idle()
    };
    let link = Link::new(
        "https://issuer/authorize".into(),
        Some(Timestamp::MAX),
        false,
    );
    for event in [Event::Tick, Event::Demanded(Demand::Ask)] {
        driver.step(event);
        let (state, _) = driver.machine.state(SignInProgress::Waiting(link.clone()));
        assert_eq!(state.link(), Some(&link));
    }
}

#[test]
fn truthful_status_a_challenged_call_ends_ready() {
    let mut driver = Driver::ready();
    assert_eq!(driver.change(|facts| facts.need = need(false)), None);
    assert!(connects(driver.change(|facts| facts.need = need(true))));
    assert_eq!(driver.state(), "needs_auth");
}

#[test]
fn no_dead_ends_asking_again_makes_a_real_attempt_from_every_stuck_state() {
    for code in [Code::Unreachable, Code::SignInDeclined, Code::Forbidden] {
        assert!(
            makes_link(Driver::after_failing(code).change(|facts| facts.attempt += 1)),
            "{code}"
        );
    }
}

#[test]
fn no_dead_ends_asking_joins_the_attempt_under_way_and_still_gets_a_link() {
    let mut driver = Driver::connecting();
    assert_eq!(driver.step(Event::Demanded(Demand::Ask)), None);
    assert!(makes_link(driver.fail(Code::SignInRequired)));
    assert_eq!(driver.fail(Code::SignInRequired), Some(Effect::Disconnect));
}

#[test]
fn no_dead_ends_a_link_that_could_not_be_made_is_tried_again() {
    let mut driver = Driver::idle();
    driver.step(Event::Demanded(Demand::Ask));
    driver.change(|facts| facts.need = need(false));
    driver.fail(Code::IssuerUnavailable);
    assert_eq!(driver.state(), "retrying");
    driver.now = driver.machine.deadline().unwrap();
    assert!(makes_link(driver.step(Event::Tick)));
}

#[test]
fn asking_for_a_ready_server_does_nothing() {
    let mut driver = Driver::ready();
    assert_eq!(driver.change(|facts| facts.attempt += 1), None);
    assert_eq!(driver.step(Event::Demanded(Demand::Ask)), None);
}

#[test]
fn new_headers_keep_a_connection_an_attempt_and_a_backoff() {
    assert_eq!(
        Driver::ready().change(|facts| facts.headers.push('x')),
        Some(Effect::Update)
    );
    assert_eq!(
        Driver::after_failing(Code::Timeout).change(|facts| facts.headers.push('x')),
        None
    );
    let mut driver = Driver::connecting();
    assert_eq!(driver.change(|facts| facts.headers.push('x')), None);
    assert_eq!(driver.succeed(), Some(Effect::Update));
}

#[test]
fn truthful_status_new_headers_reconnect_a_ready_server_that_is_stored_as_needing_sign_in() {
    let mut driver = Driver::ready();
    assert!(connects(driver.change(|facts| {
        facts.headers.push('x');
        facts.need = need(false);
    })));
}

#[test]
fn new_headers_get_their_own_try_when_the_old_ones_are_rejected() {
    assert!(connects(
        Driver::after_failing(Code::CredentialRejected).change(|facts| facts.headers.push('x'))
    ));
    let mut driver = Driver::connecting();
    driver.change(|facts| facts.headers.push('x'));
    assert!(connects(driver.fail(Code::CredentialRejected)));
}

#[test]
fn removed_stays_removed_when_an_old_attempt_succeeds_late() {
    let mut driver = Driver::connecting();
    driver.change(|facts| facts.enabled = false);
    driver.succeed();
    assert_eq!(driver.state(), "disabled");

    let old = driver.run;
    driver.change(|facts| facts.enabled = true);
    driver.step(Event::Connected(old, REVISION));
    assert_eq!(driver.state(), "connecting");
}

#[test]
fn backoff_resets_only_after_a_stable_connection() {
    let mut driver = Driver::connecting();
    let mut wait_after_living = |life: u64| {
        driver.succeed();
        driver.now = after(driver.now, Duration::from_secs(life));
        driver.fail(Code::ConnectionLost);
        driver.wait_out_backoff()
    };
    let waits = [1, 1, 1, 30].map(&mut wait_after_living);
    assert!(waits[0] < waits[1] && waits[1] < waits[2], "{waits:?}");
    assert_eq!(waits[3], waits[0]);
}

#[test]
fn retry_after_is_honoured_unless_somebody_is_waiting() {
    let mut driver = Driver::connecting();
    let busy =
        Error::new(Code::RateLimited, "busy").with_retry_after(Some(Duration::from_secs(90)));
    driver.step(Event::Failed(driver.run, busy));
    assert_eq!(
        driver.machine.deadline(),
        Some(after(driver.now, Duration::from_secs(90)))
    );
    assert_eq!(driver.step(Event::Tick), None);
    assert_eq!(driver.step(Event::Demanded(Demand::Keep)), None);
    assert!(connects(driver.step(Event::Demanded(Demand::Now))));
}

#[test]
fn a_server_that_is_retrying_counts_as_settled() {
    let mut driver = Driver::connecting();
    assert!(!driver.machine.is_settled());
    driver.fail(Code::Unreachable);
    driver.wait_out_backoff();
    assert!(driver.machine.is_connecting() && driver.machine.is_settled());
}

#[test]
fn a_clock_jump_checks_a_connection_and_ends_a_backoff() {
    assert_eq!(
        Driver::ready().step(Event::ClockJumped),
        Some(Effect::Check)
    );
    assert!(connects(
        Driver::after_failing(Code::Timeout).step(Event::ClockJumped)
    ));
}

proptest! {
    #[test]
    fn convergence_any_history_ends_ready_once_faults_stop(history in prop::collection::vec(0..15u8, 0..60)) {
        let mut driver = Driver::idle();
        for choice in history {
            match choice {
                0 => driver.change(|facts| facts.enabled ^= true),
                1 => driver.change(|facts| facts.identity.push('x')),
                2 => driver.change(|facts| facts.headers.push('x')),
                3 => driver.change(|facts| facts.attempt += 1),
                4 => driver.change(|facts| facts.need = need(true)),
                5 => driver.change(|facts| facts.need = None),
                6 => driver.change(|facts| facts.link_owed ^= true),
                7 => driver.step(Event::Demanded(Demand::Keep)),
                8 => driver.step(Event::Demanded(Demand::Ask)),
                9 => driver.step(Event::ClockJumped),
                10 => driver.fail(Code::Timeout),
                11 => driver.fail(Code::SignInRequired),
                12 => driver.fail(Code::Forbidden),
                13 => driver.step(Event::WentIdle),
                _ => driver.succeed(),
            };
            let (state, _) = driver.machine.state(SignInProgress::None);
            prop_assert!(!(state.is_ready() && driver.machine.must_sign_in()));
            prop_assert!(driver.machine.is_in_use() || !driver.machine.is_current(driver.run));
            prop_assert_eq!(state == State::Disabled, !driver.machine.facts.enabled);
        }
        driver.change(|facts| (facts.enabled, facts.need) = (true, None));
        driver.step(Event::Demanded(Demand::Ask));
        driver.succeed();
        prop_assert_eq!(driver.state(), "ready");
    }
}
