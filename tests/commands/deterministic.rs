//! Under `--deterministic`, the clock advances by each timeout that expires, and by no other.

use crate::session::Session;
use std::process::Stdio;

const MILLISECOND: u64 = 1_000_000;
/// What one reading of the clock adds.
const TICK: u64 = 100_000;

/// Standard input stays open and idle. Returns the results of `--invoke`.
fn invoke(session: &Session, arguments: &str) -> Vec<u64> {
    let mut command = session.create_command(&format!("run --deterministic --timeout 30 app.wat --invoke {arguments}"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _stdin = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0), "{arguments}");
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// `poll` subscribes to a descriptor and to two timers that are 1 ns apart. It returns the event count and the time.
const MODULE: &str = r#"(module
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $get_time (param i32 i64 i32) (result i32)))
  (memory (export "memory") 1)
  (func $subscribe (param $address i32) (param $clock i32) (param $flags i32) (param $timeout i64)
    (i32.store (local.get $address) (local.get $address))
    (i32.store offset=16 (local.get $address) (local.get $clock))
    (i64.store offset=24 (local.get $address) (local.get $timeout))
    (i32.store offset=40 (local.get $address) (local.get $flags)))
  (func (export "poll") (param $descriptor i32) (param $clock i32) (param $flags i32) (param $timeout i64) (result i32 i64)
    ;; Event type 1 reads descriptor 0, and type 2 writes descriptor 1.
    (i32.store (i32.const 8) (i32.add (local.get $descriptor) (i32.const 1)))
    (i32.store (i32.const 16) (local.get $descriptor))
    (call $subscribe (i32.const 48) (local.get $clock) (local.get $flags) (local.get $timeout))
    (call $subscribe (i32.const 96) (local.get $clock) (local.get $flags) (i64.add (local.get $timeout) (i64.const 1)))
    ;; The events overwrite the subscriptions.
    (drop (call $poll (i32.const 0) (i32.const 0) (i32.const 3) (i32.const 200)))
    (drop (call $get_time (i32.const 1) (i64.const 0) (i32.const 208)))
    (i32.load (i32.const 200)) (i64.load (i32.const 208))))"#;

#[test]
fn poll_oneoff_advances_to_the_expired_deadline() {
    let session = Session::with_files(&[("app.wat", MODULE)]);
    let (timeout, year_2000) = (300 * MILLISECOND, 946_684_800_000 * MILLISECOND);
    for (clock, flags, origin) in [(1, 0, 0), (0, 0, 0), (1, 1, 0), (0, 1, year_2000)] {
        assert_eq!(invoke(&session, &format!("poll 0 {clock} {flags} {}", origin + timeout)), [1, timeout]);
    }
    assert_eq!(invoke(&session, &format!("poll 1 1 0 {}", 60_000 * MILLISECOND)), [1, 0]);
}

/// Each export takes a timeout, and returns the time after it has used timers with that timeout.
const COMPONENT: &str = r#"(component
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $pollable (sub resource)))
    (export "[method]pollable.ready" (func (param "self" (borrow $pollable)) (result bool)))
    (export "[method]pollable.block" (func (param "self" (borrow $pollable))))
    (export "poll" (func (param "in" (list (borrow $pollable))) (result (list u32))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "now" (func (result u64)))
    (export "subscribe-instant" (func (param "when" u64) (result (own $pollable))))
    (export "subscribe-duration" (func (param "when" u64) (result (own $pollable))))))
  (core module $libc (memory (export "memory") 1)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64)))
  (core instance $libc (instantiate $libc))
  (core func $now (canon lower (func $clock "now")))
  (core func $instant (canon lower (func $clock "subscribe-instant")))
  (core func $duration (canon lower (func $clock "subscribe-duration")))
  (core func $ready (canon lower (func $poll "[method]pollable.ready")))
  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $poll (canon lower (func $poll "poll") (memory (core memory $libc "memory")) (realloc (core func $libc "realloc"))))
  (core module $main
    (import "libc" "memory" (memory 1))
    (import "host" "now" (func $now (result i64)))
    (import "host" "instant" (func $instant (param i64) (result i32)))
    (import "host" "duration" (func $duration (param i64) (result i32)))
    (import "host" "ready" (func $ready (param i32) (result i32)))
    (import "host" "block" (func $block (param i32)))
    (import "host" "poll" (func $poll (param i32 i32 i32)))
    (func (export "block") (param i64) (result i64) (call $block (call $instant (local.get 0))) (call $now))
    (func (export "subscribe") (param i64) (result i64) (drop (call $duration (local.get 0))) (call $now))
    (func (export "spin") (param i64) (result i64) (local $timer i32)
      (local.set $timer (call $duration (local.get 0)))
      (loop (br_if 0 (i32.eqz (call $ready (local.get $timer)))))
      (call $now))
    (func (export "poll") (param i64) (result i64)
      (i32.store (i32.const 0) (call $duration (i64.add (local.get 0) (i64.const 1))))
      (i32.store (i32.const 4) (call $duration (local.get 0)))
      (call $poll (i32.const 0) (i32.const 2) (i32.const 8))
      (call $now)))
  (core instance $main (instantiate $main (with "libc" (instance $libc)) (with "host" (instance
    (export "now" (func $now)) (export "instant" (func $instant)) (export "duration" (func $duration))
    (export "ready" (func $ready)) (export "block" (func $block)) (export "poll" (func $poll))))))
  (type $wait (func (param "timeout" u64) (result u64)))
  (func (export "block") (type $wait) (canon lift (core func $main "block")))
  (func (export "subscribe") (type $wait) (canon lift (core func $main "subscribe")))
  (func (export "spin") (type $wait) (canon lift (core func $main "spin")))
  (func (export "poll") (type $wait) (canon lift (core func $main "poll"))))"#;

#[test]
fn component_timers_advance_only_when_they_expire() {
    let session = Session::with_files(&[("app.wat", COMPONENT)]);
    let timeout = 300 * MILLISECOND;
    for (export, expected_time) in [("block", timeout), ("poll", timeout), ("spin", timeout + TICK), ("subscribe", 0)] {
        assert_eq!(invoke(&session, &format!("{export} {timeout}")), [expected_time], "{export}");
    }
}
