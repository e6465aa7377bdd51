// Crashes, or gives its allocator a wrong layout, in the way that its argument names.
use std::alloc::{alloc, dealloc, realloc, Layout};
use std::hint::black_box;

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) + 1 }
}

extern "C" fn cannot_unwind() {
    panic!("not here");
}

fn layout(bytes: usize, alignment: usize) -> Layout {
    Layout::from_size_align(bytes, alignment).unwrap()
}

unsafe fn wrong_layouts() {
    dealloc(black_box(alloc(layout(64, 8))), layout(16, 1));
    dealloc(black_box(alloc(layout(256, 64))), layout(256, 8));
    dealloc(black_box(realloc(black_box(alloc(layout(40, 8))), layout(24, 8), 80)), layout(80, 8));
    dealloc(realloc(black_box(alloc(layout(64, 64))), layout(32, 64), 128), layout(128, 64));
}

unsafe fn right_layouts() {
    for alignment in (0..13).map(|order| 1 << order) {
        for (old, new) in [(1, 100), (100, 1), (7, 9), (5000, 200_000), (64, 64)] {
            let block = realloc(alloc(layout(old, alignment)), layout(old, alignment), new);
            dealloc(black_box(block), layout(new, alignment));
        }
    }
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "descend" => drop(descend(0)),
        "in_thread" => {
            let builder = std::thread::Builder::new().name("digger".into());
            builder.spawn(|| descend(0)).unwrap().join().unwrap();
        }
        "cannot_unwind" => cannot_unwind(),
        "wrong_layouts" => unsafe { wrong_layouts() },
        _ => unsafe { right_layouts() },
    }
}
