// Allocates through a dependency, through an allocator of its own, and in two instances of one
// generic function.
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

struct Counting;
static BYTES: AtomicUsize = AtomicUsize::new(0);

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = System.alloc(layout);
        BYTES.fetch_add(layout.size(), Ordering::Relaxed);
        block
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[inline(never)]
fn register<T>(value: T) {
    std::hint::black_box(Box::into_raw(Box::new(value)));
}

#[inline(never)]
fn fill_shelf() {
    std::mem::forget(std::hint::black_box(shelf_kit::make_shelf()));
}

fn main() {
    register([1u64; 50]);
    register([2u8; 401]);
    fill_shelf();
}
