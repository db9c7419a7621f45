//! The opcodes that the rewriter tells apart, and each one's effect on the operand stack (JVMS chapter 6).

pub const NOP: u8 = 0;
pub const ACONST_NULL: u8 = 1;
pub const ICONST_0: u8 = 3;
pub const LCONST_0: u8 = 9;
pub const BIPUSH: u8 = 16;
pub const SIPUSH: u8 = 17;
pub const LDC_W: u8 = 19;
pub const ILOAD: u8 = 21;
pub const LLOAD: u8 = 22;
pub const ALOAD: u8 = 25;
pub const ILOAD_0: u8 = 26;
pub const ALOAD_3: u8 = 45;
pub const ISTORE: u8 = 54;
pub const LSTORE: u8 = 55;
pub const ASTORE: u8 = 58;
pub const ISTORE_0: u8 = 59;
pub const ASTORE_3: u8 = 78;
pub const DUP: u8 = 89;
pub const DUP2_X2: u8 = 94;
pub const SWAP: u8 = 95;
pub const IFEQ: u8 = 153;
pub const GOTO: u8 = 167;
pub const JSR: u8 = 168;
pub const RET: u8 = 169;
pub const TABLESWITCH: u8 = 170;
pub const LOOKUPSWITCH: u8 = 171;
pub const IRETURN: u8 = 172;
pub const RETURN: u8 = 177;
pub const GETSTATIC: u8 = 178;
pub const PUTSTATIC: u8 = 179;
pub const GETFIELD: u8 = 180;
pub const PUTFIELD: u8 = 181;
pub const INVOKEVIRTUAL: u8 = 182;
pub const INVOKESPECIAL: u8 = 183;
pub const INVOKESTATIC: u8 = 184;
pub const INVOKEDYNAMIC: u8 = 186;
pub const ATHROW: u8 = 191;
pub const WIDE: u8 = 196;
pub const MULTIANEWARRAY: u8 = 197;
pub const IFNULL: u8 = 198;
pub const IFNONNULL: u8 = 199;
pub const GOTO_W: u8 = 200;
pub const JSR_W: u8 = 201;

/// The slots that an opcode pops and pushes, unless they depend on its operands.
pub fn stack_effect(opcode: u8) -> (usize, usize) {
    // In each run of arithmetic, the odd opcodes are for long and double.
    let width = 1 + usize::from(opcode % 2);
    match opcode {
        // Constants and loads, of two slots and of one
        9 | 10 | 14 | 15 | 20 | 22 | 24 | 30..=33 | 38..=41 => (0, 2),
        1..=45 => (0, 1),
        // Loads from arrays
        47 | 49 => (2, 2),
        46..=53 => (2, 1),
        // Stores, pop2 and pop
        55 | 57 | 63..=66 | 71..=74 | 88 => (2, 0),
        54..=78 | 87 => (1, 0),
        // Stores to arrays
        80 | 82 => (4, 0),
        79..=86 => (3, 0),
        // dup, dup_x1, dup_x2; then the same for two slots
        89..=91 => (usize::from(opcode - 88), usize::from(opcode - 87)),
        92..=94 => (usize::from(opcode - 90), usize::from(opcode - 88)),
        SWAP => (2, 2),
        // Binary operators, negation, shifts
        96..=115 | 126..=131 => (2 * width, width),
        116..=119 => (width, width),
        120..=125 => (width + 1, width),
        // Conversions
        133 | 135 | 140 | 141 => (1, 2),
        134 | 139 | 145..=147 => (1, 1),
        136 | 137 | 142 | 144 => (2, 1),
        138 | 143 => (2, 2),
        // Comparisons and branches
        148 | 151 | 152 => (4, 1),
        149 | 150 => (2, 1),
        153..=158 | IFNULL | IFNONNULL | TABLESWITCH | LOOKUPSWITCH => (1, 0),
        159..=166 => (2, 0),
        // new; newarray, anewarray, arraylength, checkcast, instanceof; monitorenter, monitorexit
        187 => (0, 1),
        188..=190 | 192 | 193 => (1, 1),
        194 | 195 => (1, 0),
        // The rest leave the stack alone, or have no successor. Only a subroutine sees what jsr pushes.
        _ => (0, 0),
    }
}
