package hosted;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.MockConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** A poll loop, on Kafka's own consumer without a broker, or on the real one. */
final class Kafka {
    private static final List<TopicPartition> PARTITIONS = Arrays.asList(
            new TopicPartition("orders", 0), new TopicPartition("orders", 1), new TopicPartition("refunds", 0));

    private static final ExecutorService JOBS = Executors.newSingleThreadExecutor();

    private interface Producer {
        void send(TopicPartition partition) throws Exception;
    }

    private static long offset;

    private Kafka() {}

    @SuppressWarnings({"deprecation", "removal"})
    static Frameworks.Round mock() {
        MockConsumer<String, String> consumer =
                new MockConsumer<>(org.apache.kafka.clients.consumer.OffsetResetStrategy.EARLIEST);
        return loop(consumer, partition -> consumer.addRecord(
                new ConsumerRecord<>(partition.topic(), partition.partition(), offset++, "", "")));
    }

    /** The broker is new, and makes topics of two partitions on demand. */
    static Frameworks.Round real(String broker) {
        Properties properties = new Properties();
        properties.put("bootstrap.servers", broker);
        KafkaProducer<String, String> producer =
                new KafkaProducer<>(properties, new StringSerializer(), new StringSerializer());
        return loop(new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer()), partition ->
                producer.send(new ProducerRecord<>(partition.topic(), partition.partition(), "", "")).get());
    }

    private static Frameworks.Round loop(Consumer<String, String> consumer, Producer producer) {
        consumer.assign(PARTITIONS);
        PARTITIONS.forEach(partition -> consumer.seek(partition, 0));
        return () -> {
            consume(consumer, producer, PARTITIONS.subList(0, 2));
            consume(consumer, producer, PARTITIONS);
            producer.send(PARTITIONS.get(2));
            // No poll follows on this thread, so the request has to end with the job.
            JOBS.submit(() -> {
                while (consumer.poll(Duration.ofMillis(20)).isEmpty()) {
                    continue;
                }
            }).get();
            Client.count("Kafka refunds", 0);
        };
    }

    private static void consume(Consumer<String, String> consumer, Producer producer, List<TopicPartition> partitions)
            throws Exception {
        for (TopicPartition partition : partitions) {
            producer.send(partition);
        }
        for (int left = partitions.size(); ; ) {
            ConsumerRecords<String, String> records = consumer.poll(Duration.ofMillis(20));
            if (!records.isEmpty()) {
                records.forEach(record -> Database.query());
                Object[] topics = records.partitions().stream().map(TopicPartition::topic).distinct().toArray();
                Client.count("Kafka " + (topics.length == 1 ? topics[0] : "(several topics)"), records.count());
                left -= records.count();
            } else if (left == 0) {
                return;
            }
        }
    }
}
