//! A mark bit for each place in the heap at which an object can begin, kept only for the cards that have a marked one.

use jprof_walk::{Address, Space, Span};

/// No boundary between generations or regions falls inside a card.
const CARD_SHIFT: u32 = 16;

/// The marks.
pub struct MarkBits {
    heap: Span,
    /// One bit stands for 2 to this power of bytes.
    shift: u32,
    /// For each card of the heap, its position in `cards` plus one, or 0.
    positions: Vec<u32>,
    /// The cards that have bits, with their spaces. One without is free to be used again.
    cards: Vec<Option<(u32, Space)>>,
    free: Vec<u32>,
    /// The bits of `cards`, in their order. It never grows beyond its first capacity.
    words: Vec<u64>,
}

impl MarkBits {
    /// No marks, for objects of at least `least_size`. Of the `bytes` that it may take, it touches only what it needs.
    pub fn new(heap: Span, least_size: u64, bytes: usize) -> Option<MarkBits> {
        let (count, shift) = ((heap.end.since(heap.start) >> CARD_SHIFT) as usize + 1, least_size.ilog2());
        let (mut positions, mut cards, mut words) = (Vec::new(), Vec::new(), Vec::new());
        let words_per_card = 1 << (CARD_SHIFT - shift - 6);
        let most = count.min(bytes.checked_sub(4 * count)? / (8 * words_per_card + 12));
        positions.try_reserve_exact(count).ok()?;
        positions.resize(count, 0);
        cards.try_reserve_exact(most).ok()?;
        words.try_reserve_exact(most * words_per_card).ok()?;
        Some(MarkBits { heap, shift, positions, cards, free: Vec::new(), words })
    }

    #[inline(always)]
    fn words_per_card(&self) -> usize {
        1 << (CARD_SHIFT - self.shift - 6)
    }

    /// The position of an address's card, the index of its word and its bit, if the card has bits.
    #[inline(always)]
    fn place(&self, object: Address) -> Option<(usize, usize, u64)> {
        let offset = object.since(self.heap.start);
        let position = (*self.positions.get((offset >> CARD_SHIFT) as usize)? as usize).checked_sub(1)?;
        let bit = ((offset & ((1 << CARD_SHIFT) - 1)) >> self.shift) as usize;
        Some((position, position * self.words_per_card() + bit / 64, 1 << (bit % 64)))
    }

    /// Whether an object is marked.
    #[inline(always)]
    pub fn is_marked(&self, object: Address) -> bool {
        self.place(object).is_some_and(|(_, word, bit)| self.words[word] & bit != 0)
    }

    /// The space of an address, if its card has bits.
    #[inline(always)]
    pub fn space_of(&self, object: Address) -> Option<Space> {
        Some(self.cards[self.place(object)?.0]?.1)
    }

    /// Marks an object in the heap. `None` if there is no room.
    #[inline(always)]
    pub fn mark(&mut self, object: Address, space: Space) -> Option<()> {
        let (_, word, bit) = self.place(object).or_else(|| self.add_card(object, space))?;
        self.words[word] |= bit;
        Some(())
    }

    fn add_card(&mut self, object: Address, space: Space) -> Option<(usize, usize, u64)> {
        let (card, length) = ((object.since(self.heap.start) >> CARD_SHIFT) as usize, self.words_per_card());
        if self.free.is_empty() && self.words.len() + length <= self.words.capacity() {
            self.free.push(self.cards.len() as u32);
            self.cards.push(None);
            self.words.resize(self.words.len() + length, 0);
        }
        let position = self.free.pop()?;
        self.cards[position as usize] = Some((card as u32, space));
        self.positions[card] = position + 1;
        self.place(object)
    }

    /// Clears the marks of each card that `keep` refuses, given its first address and its space.
    pub fn retain(&mut self, mut keep: impl FnMut(Address, Space) -> bool) {
        let (length, start) = (self.words_per_card(), self.heap.start);
        for (position, entry) in self.cards.iter_mut().enumerate() {
            let is_refused = |&mut (card, space): &mut (u32, Space)| {
                !keep(start.plus(u64::from(card) << CARD_SHIFT), space)
            };
            if let Some((card, _)) = entry.take_if(is_refused) {
                self.positions[card as usize] = 0;
                self.words[position * length..][..length].fill(0);
                self.free.push(position as u32);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAP: Span = Span { start: Address(1 << 32), end: Address(2 << 32) };

    #[test]
    fn neighbours_have_their_own_marks_and_young_ones_can_be_cleared() {
        for size in [8, 16] {
            let mut marks = MarkBits::new(HEAP, size, 1 << 20).unwrap();
            let (old, young) = (HEAP.start.plus(65_528 - size), HEAP.end.offset(-16));
            marks.mark(old, Space::Old).and(marks.mark(young, Space::Young)).unwrap();
            let near = [old.offset(-(size as i64)), old, old.plus(size), young, Address::NULL, HEAP.end];
            assert_eq!(near.map(|it| marks.is_marked(it)), [false, true, false, true, false, false]);
            marks.retain(|_, space| space == Space::Old);
            assert_eq!([old, young].map(|it| marks.space_of(it)), [Some(Space::Old), None]);
            marks.mark(young.offset(-64), Space::Young).unwrap();
            assert!(marks.is_marked(old) && !marks.is_marked(young));
        }
    }

    #[test]
    fn it_stays_within_its_memory() {
        let mut marks = MarkBits::new(HEAP, 16, 1 << 20).unwrap();
        let marked =
            (0..).map_while(|card| marks.mark(HEAP.start.plus(card << CARD_SHIFT), Space::Old)).count();
        assert_eq!(marked, ((1 << 20) - 4 * 65_537) / 524);
        assert!(MarkBits::new(HEAP, 16, 1 << 10).is_none());
    }
}
