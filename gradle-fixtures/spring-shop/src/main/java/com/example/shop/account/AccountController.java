package com.example.shop.account;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import com.example.shop.account.Recommendations.Suggestion;
import java.util.List;
import java.util.Map;
import org.slf4j.LoggerFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** The routes of a customer's own pages. */
@RestController
class AccountController {
    private final Logger audit = (Logger) LoggerFactory.getLogger("audit");
    private final Recommendations recommendations = new Recommendations();

    AccountController() {
        AuditAppender appender = new AuditAppender();
        appender.setContext(audit.getLoggerContext());
        appender.start();
        audit.addAppender(appender);
        audit.setAdditive(false);
        audit.setLevel(Level.INFO);
    }

    @GetMapping("/customers/{customer}/address")
    Map<String, String> address(@PathVariable long customer) {
        audit.info("the address of {} was read", customer);
        return Map.of("street", customer + " Tea Lane");
    }

    @GetMapping("/customers/{customer}/recommendations")
    List<Suggestion> recommend(@PathVariable long customer) {
        return recommendations.forCustomer(customer, "tea", "cups").subList(0, 20);
    }
}
