//! The tables, driven as the hooks drive them.

use super::*;

const PAGE: usize = 4096;

fn tables() -> Box<NativeMemory> {
    // SAFETY: all zeros is valid.
    let tables: Box<NativeMemory> = unsafe { zeroed() };
    tables.limit.store(u64::MAX, SeqCst);
    tables
}

fn follow(tables: &NativeMemory, table: Table, address: usize, size: usize) -> Option<Ticket> {
    let allocation = Allocation { function: "", table, address, size, caller: 0 };
    tables.follow(allocation, &mut Random::fixed(address as u64))
}

#[test]
fn a_late_removal_spares_the_next_block_at_the_same_address() {
    let tables = tables();
    let first = follow(&tables, Table::Blocks, 0x1000, 16).unwrap();
    let before_realloc = slot::next_serial();
    let second = follow(&tables, Table::Blocks, 0x1000, 16).unwrap();
    tables.blocks.remove_at(0x1000, before_realloc);
    tables.forget(first);
    assert_eq!([first, second].map(|ticket| tables.remaining(ticket, 16)), [None, Some(16)]);
    tables.freed(0x1000);
    assert!(tables.remaining(second, 16).is_none() && !tables.blocks.may_hold(0x1000));
}

#[test]
fn no_free_is_lost_while_other_threads_add_remove_and_forget() {
    let tables = &*tables();
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let sender = sender.clone();
            scope.spawn(move || {
                for round in 0..50_000 {
                    let address = 16 * (1 + thread + 4 * (round % 500));
                    let ticket = follow(tables, Table::Blocks, address, 16).unwrap();
                    sender.send(ticket).unwrap();
                    tables.freed(address);
                    assert_eq!(tables.remaining(ticket, 16), None);
                }
            });
        }
        drop(sender);
        receiver.iter().for_each(|ticket| tables.forget(ticket));
    });
    assert!((0..blocks::SLOTS).all(|slot| tables.claim(slot).unwrap().holder().is_none()));
}

#[test]
fn a_table_that_nobody_thins_never_fills_and_keeps_the_total() {
    for (table, spacing, count) in
        [(Table::Blocks, 32, 3_000_000), (Table::Blocks, 65_552, 100_000), (Table::Mappings, PAGE, 100_000)]
    {
        let tables = tables();
        let tickets = (1..=count).filter_map(|index| follow(&tables, table, index * spacing, spacing));
        let total: u64 = tickets.map(|ticket| ticket.weight(1)).fold(0, u64::wrapping_add);
        // The last 64 mappings stand for half of all, which makes a standard deviation of 7%; of 4% for blocks.
        assert!(total.abs_diff(count as u64) < count as u64 * 3 / 10, "{total} of {count}");
        assert!(tables.take_unfollowed() < 10);
    }
}

#[test]
fn a_mapping_weighs_what_is_still_mapped() {
    let tables = tables();
    let [first, second] =
        [0, 64].map(|page| follow(&tables, Table::Mappings, page * PAGE, 64 * PAGE).unwrap());
    let unmap = |pages: Range<usize>| {
        tables.mappings.unmap(pages.start * PAGE..pages.end * PAGE, u64::MAX);
        [first, second].map(|ticket| tables.remaining(ticket, 64))
    };
    assert_eq!(unmap(10..20), [Some(54), Some(64)]);
    assert_eq!(unmap(15..80), [Some(10), Some(48)]);
    assert_eq!(unmap(0..127), [None, Some(1)]);
    assert_eq!(unmap(127..200), [None, None]);
}
