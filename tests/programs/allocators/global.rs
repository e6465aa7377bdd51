//! Has jemalloc as its global allocator, under the prefix of the tikv-jemallocator crate.
use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

extern "C" {
    fn _rjem_mallocx(bytes: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, bytes: usize, flags: i32);
}

struct Jemalloc;

#[inline(never)]
unsafe fn helper(layout: Layout) -> *mut u8 {
    black_box(_rjem_mallocx(layout.size(), layout.align().trailing_zeros() as i32))
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        black_box(helper(layout))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), layout.align().trailing_zeros() as i32)
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[inline(never)]
fn leak() {
    for _ in 0..100 {
        std::mem::forget(black_box(vec![1u8; 10_000]));
    }
}

fn main() {
    leak();
    println!("{}", (0..1000).map(|n| n.to_string()).collect::<Vec<_>>().len());
}
