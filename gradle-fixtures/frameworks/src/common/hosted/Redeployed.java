package hosted;

import java.io.File;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.time.Duration;
import java.util.Collections;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.MockConsumer;
import org.apache.kafka.common.TopicPartition;

/** A consumer in a class loader of its own, which must be collected after the hooks have read its objects. */
public final class Redeployed implements Runnable {
    private static final int COLLECTIONS = 50;

    @Override
    @SuppressWarnings({"deprecation", "removal"})
    public void run() {
        TopicPartition partition = new TopicPartition("redeployed", 0);
        try (MockConsumer<String, String> consumer =
                new MockConsumer<>(org.apache.kafka.clients.consumer.OffsetResetStrategy.EARLIEST)) {
            consumer.assign(Collections.singleton(partition));
            consumer.seek(partition, 0);
            consumer.addRecord(new ConsumerRecord<>(partition.topic(), 0, 0, "", ""));
            consumer.poll(Duration.ZERO);
        }
    }

    static void deployAndDrop() throws Exception {
        WeakReference<ClassLoader> loader = deploy();
        Client.count("Kafka redeployed", 0);
        for (int i = 0; loader.get() != null; i++) {
            if (i == COLLECTIONS) {
                throw new IllegalStateException("something keeps the class loader");
            }
            Thread.sleep(20L * i);
            System.gc();
        }
    }

    private static WeakReference<ClassLoader> deploy() throws Exception {
        String[] jars = System.getProperty("java.class.path").split(File.pathSeparator);
        URL[] urls = new URL[jars.length];
        for (int i = 0; i < jars.length; i++) {
            urls[i] = new File(jars[i]).toURI().toURL();
        }
        try (URLClassLoader loader = new URLClassLoader(urls, ClassLoader.getSystemClassLoader().getParent())) {
            ((Runnable) loader.loadClass(Redeployed.class.getName()).getConstructor().newInstance()).run();
            return new WeakReference<>(loader);
        }
    }
}
