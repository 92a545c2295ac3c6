// Acts on each event once: java -cp 'libs/*' ActOnce.java SERVERS TOPIC FILE
//
// The effect here is a line in a file. That line also holds the record's offset, so the effect and
// the position are stored together or not at all. With a database, write both in one transaction.

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

public class ActOnce {
    public static void main(String[] arguments) throws IOException {
        String topic = arguments[1];
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", arguments[0],
            "isolation.level", "read_committed", // the default also shows aborted transactions
            "auto.offset.reset", "none", // fail if retention has passed the position
            "allow.auto.create.topics", false);
        var text = new StringDeserializer();
        try (var file = new RandomAccessFile(arguments[2], "rw");
                var consumer = new KafkaConsumer<>(settings, text, text)) {
            Map<Integer, Long> next = recoverPositions(file);
            while (true) {
                assignNewPartitions(consumer, topic, next);
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    String type = new String(record.headers().lastHeader("ce_type").value(), UTF_8);
                    String line = "%d\t%d\t%s\t%s\n"
                        .formatted(record.partition(), record.offset(), record.key(), type);
                    file.write(line.getBytes(UTF_8));
                }
                file.getFD().sync();
            }
        }
    }

    /** Each partition's next offset. A last line that a crash left unfinished is dropped. */
    static Map<Integer, Long> recoverPositions(RandomAccessFile file) throws IOException {
        long end = file.length();
        for (; end > 0; end--) {
            file.seek(end - 1);
            if (file.read() == '\n') break;
        }
        file.setLength(end);
        file.seek(0);
        var next = new HashMap<Integer, Long>();
        for (String line; (line = file.readLine()) != null; ) {
            String[] fields = line.split("\t");
            next.put(Integer.parseInt(fields[0]), Long.parseLong(fields[1]) + 1);
        }
        return next;
    }

    static void assignNewPartitions(
            KafkaConsumer<?, ?> consumer, String topic, Map<Integer, Long> next) {
        var before = consumer.assignment();
        var partitions = consumer.partitionsFor(topic).stream()
            .map(each -> new TopicPartition(topic, each.partition()))
            .toList();
        if (partitions.isEmpty()) throw new IllegalStateException("there is no topic " + topic);
        if (before.containsAll(partitions)) return;
        consumer.assign(partitions);
        for (var partition : partitions) {
            if (before.contains(partition)) continue;
            Long offset = next.get(partition.partition());
            if (offset == null) consumer.seekToBeginning(List.of(partition));
            else consumer.seek(partition, offset);
        }
    }
}
