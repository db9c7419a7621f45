//! The classes that cannot be rewritten, and the JDK's methods in which a probe would do harm or miss calls.

use jprof_bytecode::Method;

use crate::jvm::probes::PROBE_CLASS_PREFIX;

/// Why a hidden class is left alone.
pub const HIDDEN: &str = "the JVM lets no agent change a lambda's class or another hidden class";
const INTRINSIC: &str = "it is an intrinsic, which compiled code does not call";
const DELICATE: &str = "the JVM itself depends on its code";

/// The beginnings of the names of classes that the collector, method handles or virtual threads treat specially.
const DELICATE_CLASSES: [&str; 9] = [
    "java/lang/BaseVirtualThread",
    "java/lang/ScopedValue",
    "java/lang/VirtualThread",
    "java/lang/invoke/",
    "java/lang/ref/",
    "jdk/internal/misc/ScopedMemoryAccess",
    "jdk/internal/misc/Unsafe",
    "jdk/internal/vm/",
    "sun/misc/Unsafe",
];

/// HotSpot reads the locals of a hidden method's frame, and the others may end on another thread than they began on.
const DELICATE_ANNOTATIONS: [&str; 4] =
    ["ChangesCurrentThread", "Hidden", "JvmtiHideEvents", "JvmtiMountTransition"];

/// The intrinsics of JDK 8 that have bytecode, by class and name. Later JDKs mark theirs.
const UNMARKED_INTRINSICS: [(&str, &str); 24] = [
    ("com/sun/crypto/provider/AESCrypt", "implEncryptBlock implDecryptBlock"),
    ("com/sun/crypto/provider/CipherBlockChaining", "implEncrypt implDecrypt"),
    ("com/sun/crypto/provider/GHASH", "processBlocks"),
    ("java/lang/Boolean", "valueOf booleanValue"),
    ("java/lang/Byte", "valueOf byteValue"),
    ("java/lang/Character", "valueOf charValue reverseBytes"),
    ("java/lang/Double", "valueOf doubleValue doubleToLongBits"),
    ("java/lang/Float", "valueOf floatValue floatToIntBits"),
    (
        "java/lang/Integer",
        "valueOf intValue toString bitCount reverseBytes numberOfLeadingZeros numberOfTrailingZeros",
    ),
    ("java/lang/Long", "valueOf longValue bitCount reverseBytes numberOfLeadingZeros numberOfTrailingZeros"),
    (
        "java/lang/Math",
        "abs sin cos tan atan2 sqrt log log10 pow exp min max addExact subtractExact multiplyExact negateExact \
         incrementExact decrementExact",
    ),
    ("java/lang/Short", "valueOf shortValue reverseBytes"),
    ("java/lang/String", "compareTo indexOf equals"),
    ("java/lang/StringBuffer", "<init> append toString"),
    ("java/lang/StringBuilder", "<init> append toString"),
    ("java/lang/reflect/Method", "invoke"),
    (
        "java/math/BigInteger",
        "multiplyToLen implSquareToLen implMulAdd implMontgomeryMultiply implMontgomerySquare",
    ),
    ("java/nio/Buffer", "checkIndex"),
    ("java/util/Arrays", "copyOf copyOfRange equals"),
    ("sun/nio/cs/ISO_8859_1$Encoder", "encodeISOArray"),
    ("sun/security/provider/DigestBase", "implCompressMultiBlock"),
    ("sun/security/provider/SHA", "implCompress"),
    ("sun/security/provider/SHA2", "implCompress"),
    ("sun/security/provider/SHA5", "implCompress"),
];

/// Whether a class is one of the agent's own.
pub fn is_own(class: &[u8]) -> bool {
    class.starts_with(PROBE_CLASS_PREFIX.as_bytes()) || class == b"jprof/Binder"
}

/// Whether a class is hidden, or anonymous as older JDKs call it. JDK 8 offers those for rewriting, but cannot restore them.
pub fn is_hidden(class: &[u8]) -> bool {
    // HotSpot appends an address or a hash to the name, and no real part of a name starts with a digit.
    class.contains(&b'.')
        || class.windows(2).any(|pair| matches!(pair, [b'/', b'0'..=b'9']))
        || class.windows(9).any(|part| part == b"$$Lambda$")
        || class.starts_with(b"java/lang/invoke/LambdaForm$")
}

/// Why none of a class's methods is traced.
pub fn of_class(class: &[u8]) -> Option<&'static str> {
    let is_delicate = DELICATE_CLASSES.iter().any(|start| class.starts_with(start.as_bytes()));
    (is_delicate || class == b"java/lang/Object").then_some(DELICATE)
}

/// Why a method that has code is not traced.
pub fn of_method(class: &[u8], method: &Method, release: u32) -> Option<&'static str> {
    let is_delicate = |annotation: &[u8]| {
        let name = annotation.strip_prefix(b"jdk/internal/vm/annotation/");
        DELICATE_ANNOTATIONS.iter().any(|delicate| name == Some(delicate.as_bytes()))
    };
    let is_listed = |(owner, names): &(&str, &str)| {
        owner.as_bytes() == class && names.split(' ').any(|name| name.as_bytes() == method.name())
    };
    // The JVM asks a `SecurityManager` before a class's first probe.
    if class == b"java/lang/Thread" && method.name() == b"threadId" || method.name() == b"checkPackageAccess"
    {
        Some("the probes call it")
    } else if of_class(class).is_some() || method.annotations().any(is_delicate) {
        Some(DELICATE)
    } else {
        (method.is_intrinsic() || release == 8 && UNMARKED_INTRINSICS.iter().any(is_listed))
            .then_some(INTRINSIC)
    }
}
