//! A method's instructions, and the ways between them that throw no exception.

use jprof_walk::instruction_length;

pub const IINC: u8 = 132;
pub const TABLESWITCH: u8 = 170;
pub const ATHROW: u8 = 191;
pub const WIDE: u8 = 196;
const GOTO: u8 = 167;
const MONITORENTER: u8 = 194;
pub const MONITOREXIT: u8 = 195;
const GOTO_W: u8 = 200;

/// One instruction.
pub struct Instruction {
    /// Its bytecode index.
    pub at: usize,
    pub opcode: u8,
    /// The bytecode indexes that can come after it.
    targets: Vec<usize>,
}

/// A method's instructions, each with the positions of those that can come after it.
pub struct ControlFlow {
    pub instructions: Vec<Instruction>,
    pub successors: Vec<Vec<usize>>,
}

fn decode(code: &[u8]) -> Option<Vec<Instruction>> {
    let word = |at: usize| Some(i32::from_be_bytes(*code.get(at..)?.first_chunk()?));
    let (mut all, mut at) = (Vec::new(), 0);
    while let Some(&opcode) = code.get(at) {
        let table = (at + 1).next_multiple_of(4);
        // The default's offset, and then one in each row.
        let switch = |rows: i32, first: usize, step: usize| {
            let rows = usize::try_from(rows).ok()?;
            let offsets = (0..rows).map(|row| word(table + 12 + row * step)).chain([word(table)]);
            Some((offsets.collect::<Option<Vec<i32>>>()?, table + first + rows * step))
        };
        let (offsets, next) = match opcode {
            TABLESWITCH => switch(word(table + 8)?.checked_sub(word(table + 4)?)?.checked_add(1)?, 12, 4)?,
            // `lookupswitch`, and its two rewritten forms.
            171 | 228 | 229 => switch(word(table + 4)?, 8, 8)?,
            WIDE => (Vec::new(), at + if code.get(at + 1) == Some(&IINC) { 6 } else { 4 }),
            153..=GOTO | 198 | 199 => {
                (vec![i16::from_be_bytes(*code.get(at + 1..)?.first_chunk()?).into()], at + 3)
            }
            GOTO_W => (vec![word(at + 1)?], at + 5),
            _ => (Vec::new(), at + instruction_length(opcode)? as usize),
        };
        let goes_on = !matches!(opcode, GOTO | GOTO_W | TABLESWITCH..=177 | ATHROW | 228 | 229 | 232);
        let targets = offsets.into_iter().filter_map(|offset| at.checked_add_signed(offset as isize));
        all.push(Instruction { at, opcode, targets: targets.chain(goes_on.then_some(next)).collect() });
        at = next;
    }
    (at == code.len()).then_some(all)
}

impl ControlFlow {
    /// `None` if the bytes are not a method's.
    pub fn of(code: &[u8]) -> Option<ControlFlow> {
        let mut flow = ControlFlow { instructions: decode(code)?, successors: Vec::new() };
        let successors = |it: &Instruction| it.targets.iter().filter_map(|&at| flow.index_of(at)).collect();
        flow.successors = flow.instructions.iter().map(successors).collect();
        Some(flow)
    }

    /// The position of the instruction at a bytecode index.
    pub fn index_of(&self, bci: usize) -> Option<usize> {
        self.instructions.binary_search_by_key(&bci, |it| it.at).ok()
    }

    /// Whether there is a way from the method's start to an instruction by the edges that `is_open`. One that only an
    /// exception leads to counts as reached.
    pub fn reaches(&self, goal: usize, is_open: impl Fn(usize, usize) -> bool) -> bool {
        goal == 0
            || reached(&self.successors, 0, is_open)[goal]
            || !reached(&self.successors, 0, |_, _| true)[goal]
    }

    /// For each instruction, whether it is in a loop with this one. A loop that counts its rounds is none.
    pub fn cycle_through(&self, start: usize) -> Vec<bool> {
        let all = &self.instructions;
        // Such a loop steps its counter last, and loads it first.
        let counts = |from: usize, to: usize| {
            to < from
                && all[from - 1].opcode == IINC
                && matches!(all[to].opcode, 21 | 26..=29 | 224..=226 | 237)
        };
        let mut predecessors = vec![Vec::new(); all.len()];
        for (from, successors) in self.successors.iter().enumerate() {
            successors.iter().for_each(|&to| predecessors[to].push(from));
        }
        let after = reached(&self.successors, start, |from, to| !counts(from, to));
        let before = reached(&predecessors, start, |to, from| !counts(from, to));
        after.into_iter().zip(before).map(|(after, before)| after && before).collect()
    }

    /// How many monitors the method has entered at an instruction.
    pub fn monitors_at(&self, goal: usize) -> usize {
        let (mut held, mut open) = (vec![None; self.instructions.len()], vec![(0, 0usize)]);
        while let Some((index, monitors)) = open.pop() {
            if held[index].is_none() {
                held[index] = Some(monitors);
                let after = match self.instructions[index].opcode {
                    MONITORENTER => monitors + 1,
                    MONITOREXIT => monitors.saturating_sub(1),
                    _ => monitors,
                };
                open.extend(self.successors[index].iter().map(|&next| (next, after)));
            }
        }
        held[goal].unwrap_or(0)
    }
}

/// For each node, whether one or more open edges lead to it from `start`.
fn reached(edges: &[Vec<usize>], start: usize, is_open: impl Fn(usize, usize) -> bool) -> Vec<bool> {
    let (mut reached, mut open) = (vec![false; edges.len()], vec![start]);
    while let Some(from) = open.pop() {
        for &to in edges[from].iter().filter(|&&to| is_open(from, to)) {
            if !std::mem::replace(&mut reached[to], true) {
                open.push(to);
            }
        }
    }
    reached
}
