<?php
// Usage: fastcgi.php SOCKET SCRIPT ROUNDS QUERY... Sends FPM one request for each query, that many times, and prints
// the last answer.

function record($type, $content) {
    return pack('CCnnxx', 1, $type, 1, strlen($content)) . $content;
}

function request($socket, $script, $query) {
    [$begin, $parameters, $input, $output] = [1, 4, 5, 6];
    $name = '/' . basename($script);
    $variables = ['SCRIPT_FILENAME' => $script, 'SCRIPT_NAME' => $name, 'REQUEST_URI' => "$name?$query",
        'QUERY_STRING' => $query, 'REQUEST_METHOD' => 'GET', 'HTTP_HOST' => 'localhost', 'REMOTE_ADDR' => '127.0.0.1',
        'SERVER_NAME' => 'localhost', 'SERVER_PORT' => '80', 'SERVER_PROTOCOL' => 'HTTP/1.1'];
    $pairs = '';
    foreach ($variables as $key => $value) {
        $pairs .= pack('NN', strlen($key) | 1 << 31, strlen($value) | 1 << 31) . $key . $value;
    }
    $server = stream_socket_client("unix://$socket") or exit(1);
    fwrite($server, record($begin, pack('nx6', 1)) . record($parameters, $pairs) . record($parameters, '') . record($input, ''));
    [$records, $answer] = [stream_get_contents($server), ''];
    for ($at = 0; $at < strlen($records); $at += 8 + $header['length'] + $header['padding']) {
        $header = unpack('x/Ctype/x2/nlength/Cpadding', $records, $at);
        if ($header['type'] == $output) $answer .= substr($records, $at + 8, $header['length']);
    }
    if ($answer == '' || preg_match('/^Status: [45]/m', $answer)) {
        fwrite(STDERR, "$query failed: $records\n");
        exit(1);
    }
    return $answer;
}

[, $socket, $script, $rounds] = $argv;
while ($rounds--) {
    foreach (array_slice($argv, 4) as $query) $answer = request($socket, $script, $query);
}
echo $answer;
