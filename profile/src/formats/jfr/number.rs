//! JFR's integers: seven bits a byte, except that a ninth byte has eight.

/// Adds a number to some bytes.
pub fn put_number(bytes: &mut Vec<u8>, mut number: u64) {
    for _ in 0..8 {
        if number < 0x80 {
            break;
        }
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Takes a number from the front of some bytes.
pub fn take_number(bytes: &mut &[u8]) -> u64 {
    let mut number = 0;
    for place in 0..9 {
        let byte = bytes.split_off_first().map_or(0, |&byte| u64::from(byte));
        number |= if place < 8 { byte & 0x7f } else { byte } << (7 * place);
        if byte < 0x80 {
            break;
        }
    }
    number
}
