package peer;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** A page, read in one pass without a tree. Each event keeps its exact bytes. */
record Page(List<Event> events, String cursor) {
  record Event(String id, String type, String subject, byte[] body) {}

  private static final JsonFactory JSON = new JsonFactory();

  static Page parse(byte[] bytes) throws IOException {
    var events = new ArrayList<Event>();
    String cursor = null;
    try (JsonParser json = JSON.createParser(bytes)) {
      json.nextToken();
      for (String field; (field = nextField(json)) != null; ) {
        switch (field) {
          case "cursor" -> cursor = json.getText();
          case "events" -> {
            while (json.nextToken() == JsonToken.START_OBJECT) {
              events.add(event(json, bytes));
            }
          }
          default -> json.skipChildren();
        }
      }
    }
    return new Page(events, cursor);
  }

  private static Event event(JsonParser json, byte[] bytes) throws IOException {
    int start = (int) json.currentTokenLocation().getByteOffset();
    String id = null, type = null, subject = null;
    for (String field; (field = nextField(json)) != null; ) {
      switch (field) {
        case "id" -> id = json.getText();
        case "type" -> type = json.getText();
        case "data" -> subject = subject(json);
        default -> json.skipChildren();
      }
    }
    int end = (int) json.currentLocation().getByteOffset();
    return new Event(id, type, subject, Arrays.copyOfRange(bytes, start, end));
  }

  private static String subject(JsonParser json) throws IOException {
    String note = null, thread = null;
    for (String field; (field = nextField(json)) != null; ) {
      switch (field) {
        case "note" -> note = id(json);
        case "thread" -> thread = id(json);
        default -> json.skipChildren();
      }
    }
    return note != null ? note : thread;
  }

  private static String id(JsonParser json) throws IOException {
    String id = null;
    for (String field; (field = nextField(json)) != null; ) {
      if (field.equals("id")) {
        id = json.getText();
      } else {
        json.skipChildren();
      }
    }
    return id;
  }

  /** Moves to the next field's value and gives its name, or null at the object's end. */
  private static String nextField(JsonParser json) throws IOException {
    String name = json.nextFieldName();
    if (name != null) {
      json.nextToken();
    }
    return name;
  }
}
