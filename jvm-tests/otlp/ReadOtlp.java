import com.google.protobuf.ByteString;
import io.opentelemetry.proto.collector.profiles.v1development.ExportProfilesServiceRequest;
import io.opentelemetry.proto.common.v1.AnyValue;
import io.opentelemetry.proto.profiles.v1development.Link;
import io.opentelemetry.proto.profiles.v1development.Location;
import io.opentelemetry.proto.profiles.v1development.Profile;
import io.opentelemetry.proto.profiles.v1development.ProfilesDictionary;
import io.opentelemetry.proto.profiles.v1development.ResourceProfiles;
import io.opentelemetry.proto.profiles.v1development.Sample;
import java.io.ByteArrayInputStream;
import java.math.BigInteger;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.zip.GZIPInputStream;

/**
 * Prints OTLP export requests, gzipped or not, as collapsed text whose root is {@code TYPE/UNIT/PERIOD}.
 * A link is the next frame, {@code link=TRACE-SPAN}.
 * The resource's attributes and the samples' attributes go to stderr.
 * It fails if a request breaks a rule of the protocol.
 */
public final class ReadOtlp {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            byte[] bytes = Files.readAllBytes(Paths.get(file));
            print(bytes[0] == 0x1f
                    ? ExportProfilesServiceRequest.parseFrom(new GZIPInputStream(new ByteArrayInputStream(bytes)))
                    : ExportProfilesServiceRequest.parseFrom(bytes));
        }
    }

    private static void print(ExportProfilesServiceRequest request) {
        ProfilesDictionary tables = request.getDictionary();
        int zeroes = tables.getMappingTable(0).getSerializedSize() + tables.getLocationTable(0).getSerializedSize()
                + tables.getFunctionTable(0).getSerializedSize() + tables.getAttributeTable(0).getSerializedSize()
                + tables.getStackTable(0).getSerializedSize() + tables.getStringTable(0).length();
        require(zeroes == 0 && tables.getLinkTable(0).getTraceId().size() == 16, "tables begin with zero values");
        ResourceProfiles resource = request.getResourceProfiles(0);
        resource.getResource().getAttributesList()
                .forEach(pair -> System.err.println(pair.getKey() + "=" + pair.getValue().getStringValue()));
        for (Profile profile : resource.getScopeProfiles(0).getProfilesList()) {
            require(profile.getPeriodType().getTypeStrindex() != 0 && profile.getTimeUnixNano() != 0, "it has times");
            String root = tables.getStringTable(profile.getSampleType().getTypeStrindex()) + "/"
                    + tables.getStringTable(profile.getSampleType().getUnitStrindex()) + "/" + profile.getPeriod();
            for (Sample sample : profile.getSamplesList()) {
                require(sample.getUnknownFields().asMap().isEmpty(), "a sample's fields are known");
                for (int index : sample.getAttributeIndicesList()) {
                    String key = tables.getStringTable(tables.getAttributeTable(index).getKeyStrindex());
                    AnyValue value = tables.getAttributeTable(index).getValue();
                    System.err.println(key + "=" + (value.hasIntValue() ? value.getIntValue() : value.getStringValue()));
                }
                StringBuilder stack = new StringBuilder();
                for (int index : tables.getStackTable(sample.getStackIndex()).getLocationIndicesList()) {
                    Location location = tables.getLocationTable(index);
                    int name = tables.getFunctionTable(location.getLines(0).getFunctionIndex()).getNameStrindex();
                    stack.insert(0, ";" + tables.getStringTable(name));
                }
                if (sample.getLinkIndex() != 0) {
                    Link link = tables.getLinkTable(sample.getLinkIndex());
                    stack.insert(0, ";link=" + hex(link.getTraceId()) + "-" + hex(link.getSpanId()));
                }
                System.out.println(root + stack + " " + sample.getValues(0));
            }
        }
    }

    private static String hex(ByteString id) {
        return String.format("%0" + 2 * id.size() + "x", new BigInteger(1, id.toByteArray()));
    }

    private static void require(boolean holds, String rule) {
        if (!holds) {
            throw new IllegalStateException("not true: " + rule);
        }
    }
}
