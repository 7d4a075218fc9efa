//! A clock and random bytes that are the same on every run.
//!
//! A wait takes real time. If its timeout expires, the clock advances to the earliest deadline of the wait, and only
//! the timers with that deadline fire, so the result does not depend on scheduling.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use wasmtime_wasi::p1::types::{Clockid, Event, Eventtype, Subclockflags, Subscription, SubscriptionU};
use wasmtime_wasi::p2::Pollable;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};
use wiggle::{GuestError, GuestMemory, GuestPtr};

/// Each reading advances the clock by this much, so that a busy-wait loop terminates.
const TICK: Duration = Duration::from_micros(100);
/// The initial wall-clock time: 2000-01-01.
const EPOCH: Duration = Duration::from_secs(946_684_800);

#[derive(Clone, Default)]
pub struct Clock {
    /// Nanoseconds since the run began.
    time: Arc<AtomicU64>,
    /// The earliest deadline among the timers of the current WASI 0.2 wait.
    earliest_deadline: Arc<AtomicU64>,
}

/// The earliest deadline of a `poll_oneoff`, and the `userdata` of each subscription that has it.
pub struct PollDeadline {
    time: u64,
    userdata: Vec<u64>,
}

/// A WASI 0.2 subscription to the clock.
pub struct Timer {
    clock: Clock,
    deadline: u64,
}

impl Clock {
    /// Replaces the clocks and the random number generators of `builder`.
    pub fn install(builder: &mut WasiCtxBuilder) -> Clock {
        let (clock, random) = (Clock::default(), Xoshiro256PlusPlus::seed_from_u64);
        builder.wall_clock(clock.clone()).monotonic_clock(clock.clone());
        builder.secure_random(random(1)).insecure_random(random(2)).insecure_random_seed(3);
        clock
    }

    fn compute_deadline(&self, time: u64, is_absolute: bool) -> u64 {
        if is_absolute { time } else { self.time.load(Relaxed).saturating_add(time) }
    }

    pub fn create_timer(&self, time: u64, is_absolute: bool) -> Timer {
        Timer { clock: self.clone(), deadline: self.compute_deadline(time, is_absolute) }
    }

    /// Discards the deadline of the previous WASI 0.2 wait.
    pub fn begin_wait(&self) {
        self.earliest_deadline.store(u64::MAX, Relaxed);
    }

    /// `None` if no subscription is to a clock, or one is invalid.
    pub fn find_deadline(&self, memory: &GuestMemory, subscriptions: u32, count: u32) -> Option<PollDeadline> {
        let mut timers = Vec::new();
        for pointer in GuestPtr::<Subscription>::new(subscriptions).as_array(count).iter() {
            let subscription = memory.read(pointer.ok()?).ok()?;
            if let SubscriptionU::Clock(timer) = subscription.u {
                let is_absolute = timer.flags.contains(Subclockflags::SUBSCRIPTION_CLOCK_ABSTIME);
                let origin = if is_absolute && timer.id == Clockid::Realtime { EPOCH.as_nanos() as u64 } else { 0 };
                let deadline = self.compute_deadline(timer.timeout.saturating_sub(origin), is_absolute);
                timers.push((deadline.max(self.time.load(Relaxed)), subscription.userdata));
            }
        }
        let time = timers.iter().map(|&(deadline, _)| deadline).min()?;
        let earliest_timers = timers.into_iter().filter(|&(deadline, _)| deadline == time);
        Some(PollDeadline { time, userdata: earliest_timers.map(|(_, userdata)| userdata).collect() })
    }

    /// If a timer of a `poll_oneoff` fired, advances to `deadline` and replaces the clock events with its own.
    pub fn complete_poll(
        &self,
        memory: &mut GuestMemory,
        deadline: &PollDeadline,
        events_address: u32,
        count_address: u32,
    ) -> Result<(), GuestError> {
        let (first_event, count_pointer) = (GuestPtr::<Event>::new(events_address), GuestPtr::new(count_address));
        let read_event = |index| memory.read(first_event.add(index)?);
        let events: Vec<_> = (0..memory.read(count_pointer)?).map(read_event).collect::<Result<_, _>>()?;
        let (clock_events, mut events): (Vec<_>, Vec<_>) =
            events.into_iter().partition(|event| event.type_ == Eventtype::Clock);
        let Some(clock_event) = clock_events.first() else { return Ok(()) };
        self.time.fetch_max(deadline.time, Relaxed);
        events.extend(deadline.userdata.iter().map(|&userdata| Event { userdata, ..clock_event.clone() }));
        memory.write(count_pointer, events.len() as u32)?;
        (0..).zip(events).try_for_each(|(index, event)| memory.write(first_event.add(index)?, event))
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        let Timer { clock, deadline } = self;
        // Testing a timer reads the clock, so a loop that tests without blocking reaches the deadline.
        let remaining_time = deadline.saturating_sub(HostMonotonicClock::now(clock));
        clock.earliest_deadline.fetch_min(*deadline, Relaxed);
        if remaining_time > 0 {
            tokio::time::sleep(Duration::from_nanos(remaining_time)).await;
            if *deadline > clock.earliest_deadline.load(Relaxed) {
                std::future::pending::<()>().await;
            }
            clock.time.fetch_max(*deadline, Relaxed);
        }
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        TICK.as_nanos() as u64
    }

    fn now(&self) -> u64 {
        self.time.fetch_add(TICK.as_nanos() as u64, Relaxed)
    }
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        TICK
    }

    fn now(&self) -> Duration {
        EPOCH + Duration::from_nanos(HostMonotonicClock::now(self))
    }
}
