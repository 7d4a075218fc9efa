//! The tree of call stacks, the stacks of `cflow` clauses, and the queue of `later`.

use crate::abi::NEWEST_NODE;
use crate::heap::{Vector, allocate};
use crate::map::Map;
use crate::{QUEUE, STACK_CHILDREN, deref};

/// A node's ID is its offset from the root, so the ID of the empty stack is zero.
#[repr(C)]
pub struct Node {
    pub parent: u32,
    pub function: u32,
    previous: u32,
}

/// Returns the node for a call of `function` from `parent`. A recursive call reuses the ancestor node for `function`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stack_enter(root: u32, node_bytes: u32, parent: u32, function: u32) -> u32 {
    let child = deref::<Map>(STACK_CHILDREN).entry([(parent as u64) << 32 | function as u64]);
    if *child == 0 {
        let mut node = parent;
        while node != 0 && deref::<Node>(root + node).function != function {
            node = deref::<Node>(root + node).parent;
        }
        if node == 0 {
            node = allocate(node_bytes) - root;
            *deref(root + node) = Node { parent, function, previous: core::mem::replace(deref(NEWEST_NODE), node) };
        }
        *child = node as u64;
    }
    *child as u32
}

/// Returns the address of frame `depth` in `stack`. The frame is not cleared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn get_frame(stack: &mut Vector, depth: u32, frame_bytes: u32) -> u32 {
    stack.reserve((depth as u64 + 1) * frame_bytes as u64);
    stack.start + depth * frame_bytes
}

/// Enqueues a record of `bytes` bytes, a multiple of 8, and returns its address. Offset 4 of the record holds its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn queue_push(bytes: u32) -> u32 {
    let record = deref::<Vector>(QUEUE).extend(bytes);
    *deref(record + 4) = bytes;
    record
}

/// Dequeues the oldest record and returns its address, or zero if there is none. It is valid until the next push.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn queue_pop() -> u32 {
    let queue = deref::<Vector>(QUEUE);
    if queue.read_offset == queue.length {
        (queue.read_offset, queue.length) = (0, 0);
        return 0;
    }
    let record = queue.start + queue.read_offset;
    queue.read_offset += *deref::<u32>(record + 4);
    record
}
