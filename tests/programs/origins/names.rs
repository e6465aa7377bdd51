// Each function whose name begins with heap_ or stack_ uses one uninitialised byte.
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ptr::addr_of;
use std::rc::Rc;

#[allow(dead_code)]
struct Limits {
    retries: u8,
    size: u64,
    timeout: u32,
}

#[inline(never)]
fn decide(limits: *const Limits) {
    if unsafe { addr_of!((*black_box(limits)).timeout).read_volatile() } == 42 {
        println!();
    }
}

#[inline(never)]
fn heap_box() {
    let limits = Box::<Limits>::new_uninit();
    decide(limits.as_ptr());
}

#[inline(never)]
fn heap_rc() {
    let limits = Rc::<Limits>::new_uninit();
    decide((*limits).as_ptr());
}

#[inline(never)]
fn heap_vec() {
    let all = Vec::<Limits>::with_capacity(black_box(4));
    decide(all.as_ptr().wrapping_add(2));
}

#[inline(never)]
fn stack_local() {
    let limits = MaybeUninit::<Limits>::uninit();
    decide(limits.as_ptr());
    black_box(&limits);
}

fn main() {
    heap_box();
    heap_rc();
    heap_vec();
    stack_local();
}
