//! `[libraries]`: other modules merged into the output, and called by advice.

use runtime::{Ended, Job, Report, Runner, Value};
use testkit::paths::resolve_path;
use weaver::{Aspect, Setting};

/// `walk(count, stride, passes)` loads 4 bytes from each of `count` addresses, `passes` times over.
const STRIDES: &str = r#"(module (memory 4)
  (func $walk (export "walk") (param $count i32) (param $stride i32) (param $passes i32) (local $i i32)
    (loop $pass
      (local.set $i (i32.const 0))
      (loop $step
        (drop (i32.load (i32.mul (local.get $i) (local.get $stride))))
        (br_if $step (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $count))))
      (br_if $pass (local.tee $passes (i32.sub (local.get $passes) (i32.const 1))))))
  ;; Three lines that share a set, in the order A B A C A.
  (func $revisit (export "revisit")
    (i32.store (i32.const 0) (i32.const 1))
    (i32.store (i32.const 4096) (i32.const 1))
    (drop (i32.load (i32.const 0)))
    (i32.store (i32.const 8192) (i32.const 1))
    (drop (i32.load (i32.const 0))))
  (func $straddle (export "straddle") (drop (i64.load offset=56 (i32.const 4))))
  (func $fill (export "fill") (memory.fill (i32.const 0) (i32.const 1) (i32.const 640))))"#;

fn weave_and_invoke(module: &str, aspect: Aspect, name: &str, args: &[&str]) -> Report {
    let woven = weaver::weave(module.as_bytes(), &[aspect], &Default::default()).unwrap();
    Runner::new(&woven.wasm, &Default::default()).unwrap().run(&Job::invoke(name, args)).unwrap()
}

fn get_integer(report: &Report, name: &str) -> i128 {
    match report.state.table(name).unwrap().rows[0].value {
        Value::Integer(value) => value,
        ref other => panic!("{name} is {other:?}"),
    }
}

/// Loads the sample aspect. Its cache has 64 sets of 64-byte lines, and the associativity `ways`.
fn load_cache_aspect(ways: u32) -> Aspect {
    let directory = resolve_path("samples/cache");
    let text = std::fs::read_to_string(directory.join("cache.toml")).unwrap();
    let ways = Setting { aspect: "cache".to_owned(), param: "ways".to_owned(), value: ways.to_string() };
    let load = |name: &str| std::fs::read(directory.join(name)).map_err(|error| error.to_string());
    Aspect::parse_with("cache.toml", &text, &[ways], &load).unwrap()
}

fn count_hits_and_misses(ways: u32, name: &str, args: &[&str]) -> (i128, i128) {
    let report = weave_and_invoke(STRIDES, load_cache_aspect(ways), name, args);
    assert_eq!(report.ended, Some(Ended::Returned { results: Vec::new() }));
    (get_integer(&report, "cache.hits"), get_integer(&report, "cache.misses"))
}

#[test]
fn cache_misses_once_per_line_on_sequential_access() {
    assert_eq!(count_hits_and_misses(8, "walk", &["1024", "4", "1"]), (960, 64));
}

#[test]
fn cache_misses_only_on_first_pass_within_capacity() {
    assert_eq!(count_hits_and_misses(8, "walk", &["512", "64", "3"]), (1024, 512));
    assert_eq!(count_hits_and_misses(8, "walk", &["1024", "64", "3"]), (0, 3072));
}

#[test]
fn cache_always_misses_past_set_associativity() {
    assert_eq!(count_hits_and_misses(8, "walk", &["8", "4096", "10"]), (72, 8));
    assert_eq!(count_hits_and_misses(8, "walk", &["9", "4096", "10"]), (0, 90));
}

#[test]
fn cache_evicts_least_recently_used_line() {
    // FIFO eviction would also miss on the last load.
    assert_eq!(count_hits_and_misses(2, "revisit", &[]), (2, 3));
}

#[test]
fn cache_counts_every_line_that_an_access_spans() {
    assert_eq!(count_hits_and_misses(8, "straddle", &[]), (0, 2));
    assert_eq!(count_hits_and_misses(8, "fill", &[]), (0, 10));
}

#[test]
fn cache_traps_on_invalid_geometry() {
    let ended = weave_and_invoke(STRIDES, load_cache_aspect(0), "fill", &[]).ended;
    assert!(matches!(&ended, Some(Ended::Trapped { message, .. }) if message.contains("powers of two")), "{ended:?}");
}

/// A library whose memory has "own" at address 16, where `TEXT` has its data too.
const CHECKSUM: &str = r#"(module
  (import "program" "load_u8" (func $load (param i64) (result i32)))
  (import "program" "store_u32" (func $store (param i32 i32)))
  (import "program" "size" (func $size (result i64)))
  (memory 1)
  (data (i32.const 16) "own")
  (func (export "sum") (param $address i64) (param $length i32) (result i32) (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (call $load (local.get $address))))
      (local.set $address (i64.add (local.get $address) (i64.const 1)))
      (br_if $next (local.tee $length (i32.sub (local.get $length) (i32.const 1)))))
    (local.get $sum))
  (func (export "own") (result i32) (i32.load8_u (i32.const 16)))
  (func (export "overwrite") (i32.store (i32.const 16) (i32.const -1)))
  (func (export "poke") (param i32 i32) (call $store (local.get 0) (local.get 1)))
  (func (export "size") (result i64) (call $size)))"#;

const TEXT: &str = r#"(module (memory 2) (data (i32.const 16) "\01\02\03")
  (func $show (param i32 i32))
  (func $main (export "main") (result i32) (call $show (i32.const 16) (i32.const 3)) (i32.load (i32.const 16))))"#;

fn parse_checksum_aspect(text: &str) -> Aspect {
    let text = format!("libraries.checksum = 'checksum.wasm'\n{text}");
    Aspect::parse_with("a.toml", &text, &[], &|_| Ok(wat::parse_str(CHECKSUM).unwrap())).unwrap()
}

fn create_return_outcome(result: i32) -> Option<Ended> {
    Some(Ended::Returned { results: vec![result.into()] })
}

#[test]
fn library_reads_program_memory_and_has_separate_memory() {
    let aspect = parse_checksum_aspect(
        r#"state = { sum = "i32", own = "i32", size = "i64", expected_size = "i64" }
        [[advice]]
        before = "call(show) && args(address, length)"
        do = """own = checksum.own(); checksum.overwrite(); sum = checksum.sum(address as i64, length)
            size = checksum.size(); expected_size = memory.size() as i64""""#,
    );
    let report = weave_and_invoke(TEXT, aspect, "main", &[]);
    assert_eq!(report.ended, create_return_outcome(0x03_02_01));
    assert_eq!([get_integer(&report, "a.sum"), get_integer(&report, "a.own")], [6, b'o'.into()]);
    assert_eq!(get_integer(&report, "a.size"), get_integer(&report, "a.expected_size"));
}

#[test]
fn library_writes_program_memory() {
    let aspect = parse_checksum_aspect("advice = [{ before = 'call(show)', do = 'checksum.poke(16, 42)' }]");
    assert_eq!(weave_and_invoke(TEXT, aspect, "main", &[]).ended, create_return_outcome(42));
}

#[test]
fn library_has_no_join_points() {
    let aspect = parse_checksum_aspect(
        "state.n = 'u32'
        advice = [{ before = 'execution(*) || load()', do = 'n += 1; checksum.own(); checksum.sum(16, 3)' }]",
    );
    // `main`, `show`, and the program's one load.
    assert_eq!(get_integer(&weave_and_invoke(TEXT, aspect, "main", &[]), "a.n"), 3);
}
