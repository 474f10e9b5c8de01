# docs/monitoring.md explains these. Test them with: promtool test rules deploy/rules.test.yml
# Alerts on cameras drop the instance label, so they outlive a move to another replica.
groups:
  - name: densecount-cameras
    rules:
      # The window spans a restart. While a replica is down, nobody can tell that a zone has gone.
      - record: densecount:zone_configured
        expr: |
          max by (camera, zone) (max_over_time(densecount_zone_info[5m]))
          or (densecount:zone_configured and on () up{job="densecount"} == 0)

      # A count that is missing for a while does not start the hold again.
      # Once firing, it feeds itself until a count says otherwise: a camera that dies in a crush is
      # no all-clear. A zone that is counted and has no ratio has had its area taken away.
      - alert: Crowding
        expr: |
          max by (camera, zone) (densecount_crowding_ratio) > 1
          or (
            max by (camera, zone) (last_over_time(densecount_crowding_ratio[1m])) > 1
            unless on (camera, zone) densecount_objects
          )
          or (
            max by (camera, zone) (ALERTS{alertname="Crowding", alertstate="firing"})
            and densecount:zone_configured
            unless max by (camera, zone) (densecount_crowding_ratio) < 0.85
            unless on (camera, zone)
              (densecount_objects unless on (camera, zone) densecount_crowding_ratio)
          )
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.camera }}, {{ $labels.zone }}: crowded past its alert level"

      - alert: LocalCrush
        expr: |
          max by (camera, zone) (densecount_peak_people_per_square_meter) > 5
          or (
            max by (camera, zone) (last_over_time(densecount_peak_people_per_square_meter[1m])) > 5
            unless on (camera, zone) densecount_objects
          )
          or (
            max by (camera, zone) (ALERTS{alertname="LocalCrush", alertstate="firing"})
            and densecount:zone_configured
            unless max by (camera, zone) (densecount_peak_people_per_square_meter) < 4
            unless on (camera, zone)
              (densecount_objects unless on (camera, zone) densecount_peak_people_per_square_meter)
          )
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.camera }}, {{ $labels.zone }}: over 5 people a square metre in one spot"

      # The window keeps the hold running while a blind camera wavers between two faults.
      # Eight changes are four spells of a fault, each too short for the hold.
      - alert: CameraFault
        expr: |
          max by (camera, fault) (max_over_time(densecount_camera_fault[30s])) == 1
          and on (camera) densecount_camera_fault == 1
          or max by (camera, fault) (changes(densecount_camera_fault[5m])) >= 8
        for: 1m
        keep_firing_for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} is {{ $labels.fault }}"

  - name: densecount-service
    rules:
      - alert: ServiceDown
        expr: up{job="densecount"} == 0 or absent(up{job="densecount"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The service is down, or refuses Prometheus's API key"

      - alert: SlowCounts
        expr: |
          histogram_quantile(0.95, sum by (instance, le) (
            rate(densecount_request_duration_seconds_bucket{route="/count"}[5m])
          )) > 1
        for: 5m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5 % of counts take more than a second"

      - alert: ServerErrors
        expr: |
          sum by (instance) (rate(densecount_requests_total{route="/count", code=~"5..", code!="503"}[5m]))
          / sum by (instance) (rate(densecount_requests_total{route="/count"}[5m])) > 0.01
        for: 2m
        keep_firing_for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1 % of counts fail: see the service's log"

      - alert: Overloaded
        expr: |
          sum by (instance) (rate(densecount_requests_total{route="/count", code="503"}[5m]))
          / sum by (instance) (rate(densecount_requests_total{route="/count"}[5m])) > 0.01
        for: 5m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1 % of posted frames are refused: add a replica"

      - alert: FramesDropped
        expr: sum by (instance, reason) (rate(densecount_frames_dropped_total[5m])) > 0.1
        for: 10m
        keep_firing_for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Cameras' frames go uncounted: {{ $labels.reason }}"

      - alert: GpuHostOnCpu
        expr: |
          max by (instance, model) (densecount_model_info{runtime=~"onnxruntime-cpu|torch"})
          and on (instance) densecount_gpu_host == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} runs on the CPU of a host with a GPU"

      - alert: ReloadFailed
        expr: max by (instance) (densecount_reload_failed) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A changed cameras or model file was refused, and would stop the next start"
